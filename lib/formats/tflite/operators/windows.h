// What the operators that slide a window share.
#pragma once

#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {

inline AttrMap WindowAttrs(bool is_same, Ints strides) {
  return {{"padding", std::string(is_same ? "SAME" : "VALID")}, {"strides", WithBatchAndChannels(std::move(strides))}};
}

// `weights` are [filters, height, width, channels].
inline Expr TransposedConvolution(const Expr& sizes, const Expr& weights, const Expr& x, const AttrMap& window) {
  return Apply("Conv2DBackpropInput", {sizes, Transpose(weights, {1, 2, 0, 3}), x}, window);
}

}  // namespace tensorctl::tflite
