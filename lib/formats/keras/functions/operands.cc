#include "lib/formats/keras/functions/operands.h"

#include <algorithm>

namespace tensorctl::keras {
namespace {

// TensorFlow 2.4 writes a lone tensor as a list of one.
const Json& Unlisted(LayerCall& call, const Json& value) {
  return call.release() < Release{2, 5} && value.is_array() && value.size() == 1 && HasTensors(value) ? value[0]
                                                                                                      : value;
}

// Booleans, then integers, then floats.
int Breadth(DType dtype) { return dtype == DType::kBool ? 0 : kInts.contains(dtype) ? 1 : 2; }

}  // namespace

Expr FirstOperand(LayerCall& call, DType dtype) { return call.Operand(Unlisted(call, call.Required("inputs")), dtype); }

Expr IndexOperand(LayerCall& call, std::string_view key) {
  const Expr indices = call.Operand(call.Required(key));
  return kIndexTypes.contains(indices.dtype()) ? indices : CastTo(indices, DType::kInt32);
}

Expr AsFloats(const Expr& x) { return Breadth(x.dtype()) < 2 ? CastTo(x, DType::kFloat32) : x; }

Exprs PromotedOperands(LayerCall& call, const std::vector<const Json*>& values) {
  Exprs operands;
  DType dtype = DType::kBool;
  for (const Json* value : values) {
    const DType own = operands.emplace_back(call.Operand(*value)).dtype();
    const bool is_wider =
        Breadth(own) > Breadth(dtype) || (Breadth(own) == Breadth(dtype) && SizeOf(own) > SizeOf(dtype));
    const bool is_typed = HasTensors(*value) || (value->contains("@array") && IsKerasOp(call));
    if (is_typed && is_wider) dtype = own;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const DType own = operands[i].dtype();
    if (Breadth(own) > Breadth(dtype)) dtype = own == DType::kFloat64 ? DType::kFloat32 : own;
  }
  for (size_t i = 0; i < values.size(); ++i)
    operands[i] = HasTensors(*values[i]) ? CastTo(operands[i], dtype) : call.Operand(*values[i], dtype);
  return operands;
}

Exprs TwoOperands(LayerCall& call) {
  return PromotedOperands(call, {&Unlisted(call, call.Required("inputs")), &call.Required("other")});
}

Exprs ListedOperands(LayerCall& call) {
  const Json& list = call.Required("inputs");
  if (!list.is_array()) return {call.Operand(list)};
  std::vector<const Json*> values;
  for (const Json& value : list) values.push_back(&value);
  Require(!values.empty(), "it is given no input");
  return PromotedOperands(call, values);
}

Ints AxesOrAll(LayerCall& call, const Expr& x, std::string_view key) {
  return call.Has(key) ? call.IntList(key) : AxesFrom(0, x.rank());
}

}  // namespace tensorctl::keras
