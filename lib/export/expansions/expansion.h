// TensorFlow's ops spelt in other ops of TensorFlow's, for a target that lacks them. Both targets share these.
#pragma once

#include <span>
#include <string_view>

#include "lib/export/node_view.h"

namespace tensorctl::exporter {

// The view is of the old flow, and the inputs are in the new graph.
struct ExpansionCall : NodeView {
  Exprs inputs;
  GraphBuilder& builder;
  int round;
  FunctionRef<Expr(Port)> earlier;  // Any tensor that the inputs were computed from.

  const Expr& operator[](int input) const { return inputs[input]; }
  Expr Constant(const Tensor& value) const { return {builder, builder.AddConstant("Const", value)}; }
  // The same inputs and attributes, for another op.
  Exprs As(std::string_view op) const { return ApplyAll(op, inputs, attrs()); }
};

struct Expansion {
  std::string_view op;
  // It may use ops that need expanding in turn. It returns nothing to be asked again in the next round, and throws
  // what it cannot spell as unsupported.
  Exprs (*expand)(ExpansionCall&);
};

const Expansion* ExpansionOf(const FlowNode& node);  // Null if there is none.

std::span<const Expansion> ArithmeticExpansions();
std::span<const Expansion> ArrayExpansions();
std::span<const Expansion> ImageExpansions();
std::span<const Expansion> LayerExpansions();
std::span<const Expansion> ListExpansions();
std::span<const Expansion> QuantizedExpansions();
std::span<const Expansion> ScatterExpansions();
std::span<const Expansion> SignalExpansions();
std::span<const Expansion> SuppressionExpansions();

// For a row that is one expression.
template <Expr (*kSpell)(const Expr&)>
Exprs ExpandUnary(ExpansionCall& call) {
  return {kSpell(call[0])};
}
template <Expr (*kSpell)(const Expr&, const Expr&)>
Exprs ExpandBinary(ExpansionCall& call) {
  return {kSpell(call[0], call[1])};
}

Expr Filled(const Expr& beside, const Extents& shape, DType dtype, double value);
// The same tensor, whose shape inference might not find.
Expr WithShape(const Expr& x, const Shape& shape);
Extent ElementOf(const Expr& vector, int64_t index);  // Of a tensor of any shape, in row-major order.
bool CountsUp(const NodeView& view, int input);       // Whether it is 0, 1 and so on.
void RequireFloats(const Expr& x);

}  // namespace tensorctl::exporter
