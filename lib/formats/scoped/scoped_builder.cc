#include "lib/formats/scoped/scoped_builder.h"

#include <algorithm>
#include <cmath>

#include "lib/analysis/checks/checks.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {

ScopedBuilder::Scope::Scope(ScopedBuilder& builder, const std::string& name)
    : builder_(builder), outer_(builder.scope_) {
  const bool is_absolute = name.empty() || name.ends_with('/');
  const std::string whole = is_absolute || outer_.empty() ? name : outer_ + '/' + name;
  Require(name.empty() || IsLegalNodeName(whole), "\"{}\" is not a legal name: {}", name, kNodeNameRule);
  builder.scope_ = is_absolute ? name.substr(0, name.size() - (name.empty() ? 0 : 1)) : builder.UniqueName(whole);
}

// Names that differ only in case count as the same, as in TensorFlow.
std::string ScopedBuilder::UniqueName(const std::string& name) {
  const std::string key = LowerCase(name);
  int number = uses_[key]++;
  if (number == 0) return name;
  while (!uses_.emplace(fmt::format("{}_{}", key, number), 1).second) ++number;
  return fmt::format("{}_{}", name, number);
}

std::vector<ScopedTensor> ScopedBuilder::Finish(std::string_view op, const std::vector<ScopedTensor>& inputs,
                                                AttrMap attrs) {
  OpNode checked{scope_, &RowOf({op}), std::move(attrs)};
  CompleteAttrs(checked, static_cast<int>(inputs.size()));
  const OpSignature& signature = SignatureOf(*checked.op);
  BuiltTensors operands;
  for (const ScopedTensor& input : inputs) {
    const ArgSpec& arg = ArgAt(signature.inputs, checked.attrs, static_cast<int>(operands.size()));
    Require(!arg.is_ref || !input.variable.empty(), "{} of {} must be a variable", arg.name, op);
    if (arg.is_ref && !arg.type_attr.empty()) checked.attrs.Set(arg.type_attr, input.dtype());
    operands.push_back(arg.is_ref ? BuiltTensor{input.variable, {DType::kResource}}
                                  : BuiltTensor{input.name, input.info});
  }
  const BuiltTensors results = builder_.AddNode({.name = scope_,
                                                 .op = checked.op,
                                                 .inputs = std::move(operands),
                                                 .attrs = std::move(checked.attrs),
                                                 .line = line_});
  // A reference is read as the value that it refers to.
  const AttrMap& bound = graph_.nodes.back().attrs;
  std::vector<ScopedTensor> outputs;
  for (int i = 0; i < std::ssize(results); ++i) {
    const std::string& name = results[i].name;
    const bool is_ref = ArgAt(signature.outputs, bound, i).is_ref;
    outputs.push_back({{name, {DeclaredType(signature.outputs, bound, i)}}, is_ref ? name : ""});
  }
  return outputs;
}

ScopedTensor ScopedBuilder::Add(const std::string& name, std::string_view op, const std::vector<ScopedTensor>& inputs,
                                AttrMap attrs) {
  const Scope scope(*this, name);
  return Finish(op, inputs, std::move(attrs))[0];
}

ScopedTensor ScopedBuilder::AddConstant(const std::string& name, const Tensor& elements, const Shape& shape) {
  Require(shape.is_known(), "the shape {} must be fully known", shape);
  Require(elements.size() == 1 || elements.size() == shape.size(), "{} values do not fill the shape {}",
          elements.size(), shape);
  auto constant = std::make_shared<Constant>(*Constant::Of(elements));
  constant->shape = shape;
  if (shape.size() == 0) constant->elements = Tensor(elements.dtype(), {0});
  constant->is_packed = constant->is_packed && elements.size() == shape.size();
  return Add(name, "Const", {}, {{"dtype", elements.dtype()}, {"value", std::shared_ptr<const Constant>(constant)}});
}

ScopedTensor ScopedBuilder::FinishVariable(const ScopedTensor& initial, const Shape& shape) {
  const ScopedTensor variable = Finish("VariableV2", {}, {{"dtype", initial.dtype()}, {"shape", shape}})[0];
  Add("Assign", "Assign", {variable, initial});
  return {{Add("read", "Identity", {variable}).name, {initial.dtype()}}, variable.name};
}

ScopedTensor ScopedBuilder::AddDefaultInitializer(DType dtype, const Shape& shape) {
  if (!(kFloats | kHalves).contains(dtype)) return AddConstant("zeros", Tensor::Zeros(dtype, {}), shape);
  // The last two axes are the inputs and outputs of a layer, and those before them a convolution's window.
  const int64_t fans = shape.rank() == 0   ? 2
                       : shape.rank() == 1 ? 2 * shape[0]
                                           : (shape[-2] + shape[-1]) * shape.size(0, shape.rank() - 2);
  const double limit = std::sqrt(6 / std::max(2.0, static_cast<double>(fans)));
  const Scope scope(*this, "random_uniform");
  const ScopedTensor dims = AddConstant("shape", Cast(Tensor::Vector(shape.dims()), DType::kInt32));
  const ScopedTensor low = AddConstant("min", Cast(Tensor::Scalar(-limit), dtype));
  const ScopedTensor high = AddConstant("max", Cast(Tensor::Scalar(limit), dtype));
  const ScopedTensor unit = Add("RandomUniform", "RandomUniform", {dims}, {{"dtype", dtype}});
  return Finish("AddV2", {Add("mul", "Mul", {unit, Add("sub", "Sub", {high, low})}), low})[0];
}

}  // namespace tensorctl
