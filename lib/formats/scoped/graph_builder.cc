#include "lib/formats/scoped/graph_builder.h"

#include <algorithm>
#include <cmath>

#include "lib/analysis/checks/checks.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {

GraphBuilder::Scope::Scope(GraphBuilder& builder, const std::string& name) : builder_(builder), outer_(builder.scope_) {
  const bool is_absolute = name.empty() || name.ends_with('/');
  const std::string whole = is_absolute || outer_.empty() ? name : outer_ + '/' + name;
  Require(name.empty() || IsLegalNodeName(whole), "\"{}\" is not a legal name: {}", name, kNodeNameRule);
  builder.scope_ = is_absolute ? name.substr(0, name.size() - (name.empty() ? 0 : 1)) : builder.UniqueName(whole);
}

// Names that differ only in case count as the same, as in TensorFlow.
std::string GraphBuilder::UniqueName(const std::string& name) {
  const std::string key = LowerCase(name);
  int number = uses_[key]++;
  if (number == 0) return name;
  while (!uses_.emplace(fmt::format("{}_{}", key, number), 1).second) ++number;
  return fmt::format("{}_{}", name, number);
}

std::vector<BuiltTensor> GraphBuilder::Finish(std::string_view op, const std::vector<BuiltTensor>& inputs,
                                              AttrMap attrs) {
  OpNode checked{scope_, FindOp(op), std::move(attrs)};
  CompleteAttrs(checked, static_cast<int>(inputs.size()));
  const OpSignature& signature = SignatureOf(*checked.op);
  Node node{.name = scope_, .op = std::string(op), .line = line_};
  std::vector<DType> dtypes;
  for (const BuiltTensor& input : inputs) {
    const ArgSpec& arg = ArgAt(signature.inputs, checked.attrs, static_cast<int>(dtypes.size()));
    Require(!arg.is_ref || !input.variable.empty(), "{} of {} must be a variable", arg.name, op);
    if (arg.is_ref && !arg.type_attr.empty()) checked.attrs.Set(arg.type_attr, input.dtype);
    node.inputs.push_back(arg.is_ref ? input.variable : input.name);
    dtypes.push_back(arg.is_ref ? DType::kResource : input.dtype);
  }
  const size_t count = BindTypes(checked, dtypes).size();
  std::vector<BuiltTensor> outputs(count);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    outputs[i] = {i == 0 ? scope_ : fmt::format("{}:{}", scope_, i), DeclaredType(signature.outputs, checked.attrs, i)};
    if (ArgAt(signature.outputs, checked.attrs, i).is_ref) outputs[i].variable = outputs[i].name;
  }
  node.attrs = std::move(checked.attrs);
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

BuiltTensor GraphBuilder::Add(const std::string& name, std::string_view op, const std::vector<BuiltTensor>& inputs,
                              AttrMap attrs) {
  const Scope scope(*this, name);
  return Finish(op, inputs, std::move(attrs))[0];
}

BuiltTensor GraphBuilder::AddConstant(const std::string& name, const Tensor& elements, const Shape& shape) {
  Require(shape.is_known(), "the shape {} must be fully known", shape);
  Require(elements.size() == 1 || elements.size() == shape.size(), "{} values do not fill the shape {}",
          elements.size(), shape);
  auto constant = std::make_shared<Constant>(*Constant::Of(elements));
  constant->shape = shape;
  if (shape.size() == 0) constant->elements = Tensor(elements.dtype(), {0});
  constant->is_packed = constant->is_packed && elements.size() == shape.size();
  return Add(name, "Const", {}, {{"dtype", elements.dtype()}, {"value", std::shared_ptr<const Constant>(constant)}});
}

BuiltTensor GraphBuilder::FinishVariable(const BuiltTensor& initial, const Shape& shape) {
  const BuiltTensor variable = Finish("VariableV2", {}, {{"dtype", initial.dtype}, {"shape", shape}})[0];
  Add("Assign", "Assign", {variable, initial});
  return {Add("read", "Identity", {variable}).name, initial.dtype, variable.name};
}

BuiltTensor GraphBuilder::AddDefaultInitializer(DType dtype, const Shape& shape) {
  if (!(kFloats | kHalves).contains(dtype)) return AddConstant("zeros", Tensor::Zeros(dtype, {}), shape);
  // The last two axes are the inputs and outputs of a layer, and those before them a convolution's window.
  const int64_t fans = shape.rank() == 0   ? 2
                       : shape.rank() == 1 ? 2 * shape[0]
                                           : (shape[-2] + shape[-1]) * shape.size(0, shape.rank() - 2);
  const double limit = std::sqrt(6 / std::max(2.0, static_cast<double>(fans)));
  const Scope scope(*this, "random_uniform");
  const BuiltTensor dims = AddConstant("shape", Cast(Tensor::Vector(shape.dims()), DType::kInt32));
  const BuiltTensor low = AddConstant("min", Cast(Tensor::Scalar(-limit), dtype));
  const BuiltTensor high = AddConstant("max", Cast(Tensor::Scalar(limit), dtype));
  const BuiltTensor unit = Add("RandomUniform", "RandomUniform", {dims}, {{"dtype", dtype}});
  return Finish("AddV2", {Add("mul", "Mul", {unit, Add("sub", "Sub", {high, low})}), low})[0];
}

}  // namespace tensorctl
