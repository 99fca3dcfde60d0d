// Values for quantized inputs, and the real values of quantized results.
#pragma once

#include <atomic>

#include "lib/codecs/tensor_file.h"
#include "lib/graph/model.h"

namespace tensorctl {

// What a quantized input has been given. Threads may share one.
struct KindsOfNumbers {
  std::atomic<bool> integers = false;
  std::atomic<bool> floats = false;
};

// Integers are taken as they are, and floats are quantized. Plain pixels span the values of an 8-bit input. If `dtype`
// is float32 it gives the real values instead, and with no quantization it is source.read.
Tensor ReadForInput(const TensorSource& source, DType dtype, const Quantization* quantization,
                    KindsOfNumbers* seen = nullptr);

// The value itself, unless it holds the integers of that quantized "node:k".
Tensor RealValues(const Model& model, std::string_view tensor, const Tensor& value);

struct ModelValue {
  const Model& model;
  std::string_view tensor;
  const Tensor& value;
};

// Two values that can be compared: the real ones, unless both are quantized alike.
std::pair<Tensor, Tensor> InCommonUnits(const ModelValue& a, const ModelValue& b);

// Either may be null.
inline bool HaveSameQuantization(const Quantization* a, const Quantization* b) {
  return a == nullptr || b == nullptr ? a == b : *a == *b;
}

}  // namespace tensorctl
