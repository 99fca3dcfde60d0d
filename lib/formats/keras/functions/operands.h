// What the rows of functions share. One row serves tf.NAME and the op of keras.ops that does the same.
#pragma once

#include "lib/formats/keras/layer_def.h"

namespace tensorctl::keras {

inline constexpr std::string_view kOneOperand = "inputs|x|input|tensor|input_tensor|value|values|features|a|t|params";
inline constexpr std::string_view kTwoOperands = "inputs|x1|a other|x2|y|x|b";

constexpr LayerDef FunctionRow(std::string_view names, KerasTensors (*lower)(LayerCall&), std::string_view op = "",
                               std::string_view parameters = kOneOperand, int variant = 0) {
  return {names, lower, 0, variant, op, parameters};
}

inline bool IsKerasOp(const LayerCall& call) { return call.layer().kind == LayerKind::kOperation; }

// The first argument as one tensor.
Expr FirstOperand(LayerCall& call, DType dtype = DType::kUnknown);
Expr IndexOperand(LayerCall& call, std::string_view key);  // Plain numbers are int32.
Expr AsFloats(const Expr& x);                              // Integers and booleans become float32.

// Tensors and constants in one dtype: the widest among the tensors, or float32 if that cannot hold a constant.
Exprs PromotedOperands(LayerCall& call, const std::vector<const Json*>& values);
Exprs TwoOperands(LayerCall& call);
Exprs ListedOperands(LayerCall& call);  // The first argument, which is a list.

// All axes if the option is missing.
Ints AxesOrAll(LayerCall& call, const Expr& x, std::string_view key = "axis");

}  // namespace tensorctl::keras
