#include "lib/formats/tflite/subgraph.h"

#include <algorithm>

#include "lib/analysis/call_budget.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/formats/tflite/operator_call.h"
#include "lib/ops/handles.h"

namespace tensorctl::tflite {
namespace {

constexpr int64_t kMostOperators = 200'000;
constexpr int64_t kMostSubgraphUses = 20'000;  // Each becomes a function, which takes far more than an operator.

// A handle says nothing of its variable, so its reads and assignments have to.
void NoteResourceTypes(Lowering& lowering, const schema::Subgraph& subgraph) {
  std::map<int64_t, std::string> handles;
  for (int64_t i = 0; i < CountOf(subgraph.operators()); ++i) {
    const schema::Operator& op = *subgraph.operators()->Get(i);
    const std::string name = lowering.file.NameOf(op);
    if (name != "VAR_HANDLE" && !name.ends_with("_VARIABLE")) continue;
    std::vector<int64_t> tensors = IntsOf(op.inputs());
    std::ranges::copy(IntsOf(op.outputs()), std::back_inserter(tensors));
    if (name == "VAR_HANDLE" && !tensors.empty()) handles[tensors.back()] = VariableNameOf(op);
    if (tensors.size() != 2 || !handles.contains(tensors[0])) continue;
    const schema::Tensor& value = ItemOf(subgraph.tensors(), tensors[1], "tensor");
    const VariableType type{DTypeOf(value.type()), lowering.file.ShapeOf(value)};
    Shape& shape = lowering.resource_types.try_emplace(handles[tensors[0]], type).first->second.shape;
    shape = CommonShape(shape, type.shape);
  }
}

// Each starts as the value that stands for 0.
void AddStates(Lowering& lowering, const schema::Subgraph& subgraph) {
  for (int64_t i = 0; i < CountOf(subgraph.tensors()); ++i) {
    const schema::Tensor& tensor = *subgraph.tensors()->Get(i);
    if (!tensor.is_variable() || lowering.states.contains(&tensor)) continue;
    const std::string name = lowering.builder.UniqueName(fmt::format("state_{}", lowering.states.size()));
    const GraphBuilder::Scope scope(lowering.builder, name);
    const Shape shape(IntsOf(tensor.shape()));
    const DType dtype = DTypeOf(tensor.type());
    const AttrMap attrs = {{"dtype", dtype}, {"shape", shape}, {"shared_name", name}};
    const Expr handle(lowering.builder, lowering.builder.AddNode({name, &RowOf(ops::kVarHandleOp), {}, attrs})[0]);
    const Quantization quantization = QuantizationOf(tensor);
    const Expr zero = CastTo(IntBeside(handle, quantization ? quantization.zero_point() : 0), dtype);
    lowering.model.init_ops.push_back(
        ApplyForEffect("AssignVariableOp", {handle, Apply("Fill", {IntsBeside(handle, shape.dims()), zero})}));
    lowering.states.emplace(&tensor, handle);
  }
}

}  // namespace

std::string VariableNameOf(const schema::Operator& op) {
  const auto* options = op.options_as_VarHandleOptions();
  if (options == nullptr) return "variable/";
  return fmt::format("variable{}/{}", TextOf(options->container()), TextOf(options->shared_name()));
}

Lowering::Lowering(const FlatModel& file, Model& model) : file(file), model(model), builder(model) {
  for (int64_t i = 0; i < CountOf(file.root().subgraphs()); ++i) {
    NoteResourceTypes(*this, file.subgraph(i));
    AddStates(*this, file.subgraph(i));
  }
}

SubgraphWalk::SubgraphWalk(Lowering& lowering, int64_t index, bool is_named)
    : lowering_(lowering),
      builder_(lowering.builder),
      subgraph_(lowering.file.subgraph(index)),
      index_(index),
      is_named_(is_named) {}

// The converter joins the names of all that it has fused.
std::string SubgraphWalk::NodeNameFor(int64_t index, std::string_view otherwise) {
  constexpr size_t kLongest = 200;
  std::string_view name = index >= 0 ? TextOf(tensor(index).name()) : "";
  name = name.substr(0, std::min(name.find(';'), kLongest));
  if (name.ends_with(":0")) name.remove_suffix(2);
  return names_.TakeLike(std::string(name.empty() ? otherwise : name));
}

void SubgraphWalk::Define(int64_t index, const Expr& value) {
  values_[index] = value;
  if (!is_named_) return;
  const schema::Tensor& stored = tensor(index);
  if (!TextOf(stored.name()).empty()) builder_.AddAlias(TextOf(stored.name()), value);
  if (Quantization quantization = QuantizationOf(stored); quantization && SizeOf(value.dtype()) <= 2)
    lowering_.model.quantizations[ToString(TensorName::Parse(value.name))] = std::move(quantization);
}

Expr SubgraphWalk::AddInput(int64_t index) {
  const AttrMap attrs = {{"dtype", DTypeOf(tensor(index).type())}, {"shape", lowering_.file.ShapeOf(tensor(index))}};
  const std::string name = builder_.UniqueName(NodeNameFor(index, "input"));
  layer_names_[index] = name;
  lowering_.model.layers.push_back({name, "INPUT", {name + ":0"}});
  return {builder_, builder_.AddNode({name, &RowOf(ops::kPlaceholder), {}, attrs})[0]};
}

Expr SubgraphWalk::Value(int64_t index) {
  if (const auto found = values_.find(index); found != values_.end()) return found->second;
  const schema::Tensor& stored = tensor(index);
  if (stored.is_variable())
    return ApplyInOrder("ReadVariableOp", {lowering_.states.at(&stored)}, {{"dtype", DTypeOf(stored.type())}})[0];
  const std::string place = fmt::format("tensor {} ({:.80})", index, TextOf(stored.name()));
  const Tensor value = At(place, [&] { return lowering_.file.ValueOf(stored); });
  Require(!!value, "{} is used before anything computes it", place);
  Define(index, {builder_, builder_.AddConstant("Const", value)});
  if (is_named_ && (!kIndexTypes.contains(value.dtype()) || QuantizationOf(stored)))
    lowering_.model.weights.push_back(values_[index].name);
  return values_[index];
}

const schema::Operator* SubgraphWalk::ProducerOf(int64_t index) const {
  const auto found = producers_.find(index);
  return found != producers_.end() ? found->second : nullptr;
}

void SubgraphWalk::SetState(int64_t index, const Expr& value) {
  // A state that is an ordinary tensor starts anew in each run.
  if (tensor(index).is_variable()) ApplyInOrder("AssignVariableOp", {lowering_.states.at(&tensor(index)), value});
}

Exprs SubgraphWalk::ApplyInOrder(std::string_view op, const Exprs& inputs, AttrMap attrs) {
  const std::string name = builder_.UniqueName(op);
  const NodeSpec spec{name, FindOp(op), {inputs.begin(), inputs.end()}, std::move(attrs), lowering_.last_effect};
  const BuiltTensors results = At(op, [&] { return builder_.AddNode(spec); });
  lowering_.last_effect = {name};
  ++lowering_.effect_count;
  return ExprsOf(builder_, results);
}

Exprs SubgraphWalk::Refuse(const schema::Operator& op, const std::string& name, std::string_view cause) {
  BuiltTensors inputs;
  for (const int64_t index : IntsOf(op.inputs())) {
    if (values_.contains(index)) inputs.push_back(values_[index]);
  }
  const std::vector<int64_t> outputs = IntsOf(op.outputs());
  if (outputs.empty()) FailUnsupported("{}", cause);  // Nothing would need it, and so its effect would be lost.
  std::vector<DType> dtypes(outputs.size());
  std::ranges::transform(outputs, dtypes.begin(), [&](int64_t index) { return DTypeOf(tensor(index).type()); });
  const std::string reason =
      is_named_
          ? fmt::format("{}; give its result with --feed {}=FILE, or --fetch tensors that do not need it", cause, name)
          : std::string(cause);
  Exprs results =
      ExprsOf(builder_, builder_.AddRefusal("call", "tflite." + lowering_.file.NameOf(op), reason, inputs, dtypes));
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape shape = lowering_.file.ShapeOf(tensor(outputs[i]));
    if (shape.rank() > 0) results[i] = Apply("EnsureShape", {results[i]}, {{"shape", shape}});
  }
  return results;
}

void SubgraphWalk::List(const schema::Operator& op, const std::string& name, const BuiltTensors& results) {
  ListedLayer layer{.name = name, .type = lowering_.file.NameOf(op)};
  for (const BuiltTensor& result : results) layer.outputs.push_back(ToString(TensorName::Parse(result.name)));
  for (const int64_t index : IntsOf(op.inputs())) {
    const auto source = layer_names_.find(index);
    if (source != layer_names_.end() && std::ranges::count(layer.inputs, source->second) == 0)
      layer.inputs.push_back(source->second);
    if (source != layer_names_.end() || !values_.contains(index)) continue;
    const Expr& constant = values_[index];
    if (!kIndexTypes.contains(constant.dtype()) || QuantizationOf(tensor(index)))
      layer.parameters += constant.shape().size();
  }
  for (const int64_t index : IntsOf(op.outputs())) layer_names_[index] = name;
  lowering_.model.layers.push_back(std::move(layer));
}

void SubgraphWalk::Lower(const schema::Operator& op) {
  Require(++lowering_.operator_count <= kMostOperators, "it is past the limit of {} operators", kMostOperators);
  const std::string type = lowering_.file.NameOf(op);
  const std::vector<int64_t> outputs = IntsOf(op.outputs());
  const std::string scope = NodeNameFor(outputs.empty() ? -1 : outputs[0], type);
  const std::string name = builder_.UniqueName(scope);
  const Exprs results = At(fmt::format("{} ({})", name, type), [&] {
    const GraphBuilder::Scope inside(builder_, scope);
    try {
      return LowerOperator(*this, op);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      return Refuse(op, name, error.what());
    }
  });
  if (results.empty()) return;
  // Later operators use the named node, so that feeding it cuts the graph there.
  const OpHandle identity = results.size() == 1 ? ops::kIdentity : ops::kIdentityN;
  const BuiltTensors named = builder_.AddNode({name, &RowOf(identity), {results.begin(), results.end()}});
  if (is_named_) List(op, name, named);
  for (const int64_t index : outputs) producers_[index] = &op;
  for (size_t i = 0; i < named.size(); ++i) Define(outputs[i], {builder_, named[i]});
}

Exprs SubgraphWalk::Run(const std::optional<Exprs>& arguments) {
  std::vector<int64_t>& open = lowering_.open_subgraphs;
  Require(std::ranges::count(open, index_) == 0, "subgraph {} calls itself", index_);
  Require(std::ssize(open) < kMostNestedCalls, "subgraphs are nested more than {} deep", kMostNestedCalls);
  Require(++lowering_.subgraph_use_count <= kMostSubgraphUses, "it is past the limit of {} uses of subgraphs",
          kMostSubgraphUses);
  open.push_back(index_);
  const std::unique_ptr<std::vector<int64_t>, void (*)(std::vector<int64_t>*)> closing(
      &open, [](auto* list) { list->pop_back(); });
  const std::vector<int64_t> inputs = IntsOf(subgraph_.inputs());
  Require(!arguments || arguments->size() == inputs.size(), "subgraph {} takes {}, but is given {}", index_,
          Counted(std::ssize(inputs), "input"), arguments ? arguments->size() : 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (arguments || !tensor(inputs[i]).is_variable())
      Define(inputs[i], arguments ? (*arguments)[i] : AddInput(inputs[i]));
  }
  for (int64_t i = 0; i < CountOf(subgraph_.operators()); ++i) Lower(*subgraph_.operators()->Get(i));
  Exprs outputs;
  for (const int64_t index : IntsOf(subgraph_.outputs())) outputs.push_back(Value(index));
  if (!is_named_ || lowering_.last_effect.empty()) return outputs;
  // A run leaves the state as the whole subgraph does, whichever of its outputs are asked for.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t index = subgraph_.outputs()->Get(i);
    if (std::ranges::count(inputs, index) > 0) continue;
    const auto alias = lowering_.model.aliases.find(TextOf(tensor(index).name()));
    if (alias != lowering_.model.aliases.end() && alias->second == ToString(TensorName::Parse(outputs[i].name)))
      lowering_.model.aliases.erase(alias);
    const GraphBuilder::Scope scope(builder_, NodeNameFor(-1, "output"));
    Define(index, outputs[i] = After(outputs[i], lowering_.last_effect));
  }
  return outputs;
}

}  // namespace tensorctl::tflite
