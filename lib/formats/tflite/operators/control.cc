// Operators that run other subgraphs, those that use variables and tables, and TensorFlow's own.
#include <algorithm>

#include "lib/codecs/wire.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/tflite/flex_buffer.h"
#include "lib/formats/tflite/operator_call.h"
#include "lib/ops/handles.h"

namespace tensorctl::tflite {
namespace {

// A body orders its own uses of state.
class OwnEffects {
 public:
  explicit OwnEffects(Lowering& lowering) : last_(lowering.last_effect), outer_(std::exchange(last_, {})) {}
  OwnEffects(const OwnEffects&) = delete;
  ~OwnEffects() { last_ = std::move(outer_); }

 private:
  std::vector<std::string>& last_;
  std::vector<std::string> outer_;
};

BuiltTensors LowerBody(Lowering& lowering, int64_t subgraph, const BuiltTensors& arguments) {
  const OwnEffects effects(lowering);
  const Exprs results = SubgraphWalk(lowering, subgraph, false).Run(ExprsOf(lowering.builder, arguments));
  return {results.begin(), results.end()};
}

// `add` gets the first input once all earlier uses of state are done. If its bodies use state, later uses wait for it.
Exprs AddInOrder(OperatorCall& call, FunctionRef<BuiltTensors(const BuiltTensors&)> add) {
  Lowering& lowering = call.lowering();
  Exprs inputs = call.Inputs();
  Require(!inputs.empty(), "it has no input");
  inputs[0] = After(inputs[0], lowering.last_effect);
  const int64_t effects = lowering.effect_count;
  const BuiltTensors results = add({inputs.begin(), inputs.end()});
  if (lowering.effect_count > effects) lowering.last_effect = {results[0].name.substr(0, results[0].name.find(':'))};
  return ExprsOf(call.builder(), results);
}

Exprs LowerIf(OperatorCall& call) {
  const auto& options = call.options<schema::IfOptions>();
  // A branch that is only there for its effect gives something to wait for.
  const auto branch = [&](int64_t subgraph, const BuiltTensors& arguments) {
    BuiltTensors results = LowerBody(call.lowering(), subgraph, arguments);
    if (results.empty()) results.push_back(call.builder().AddConstant("Const", Tensor::Scalar(0)));
    return results;
  };
  const Exprs results = AddInOrder(call, [&](const BuiltTensors& inputs) {
    return call.builder().AddIf(
        "if", Reshape({call.builder(), inputs[0]}, {}), {inputs.begin() + 1, inputs.end()},
        [&](const BuiltTensors& arguments) { return branch(options.then_subgraph(), arguments); },
        [&](const BuiltTensors& arguments) { return branch(options.else_subgraph(), arguments); });
  });
  return call.output_count() > 0 ? results : Exprs();
}

// The first of `inputs` picks a branch, from `first` on. Any number that is out of range picks the last.
BuiltTensors LowerBranches(Lowering& lowering, const Ints& subgraphs, int64_t first, const BuiltTensors& inputs) {
  const auto taken = [&](const BuiltTensors& values) {
    return LowerBody(lowering, subgraphs[first], {values.begin() + 1, values.end()});
  };
  if (first + 1 == std::ssize(subgraphs)) return taken(inputs);
  const Expr is_taken = ApplyWith("Equal", Reshape({lowering.builder, inputs[0]}, {}), static_cast<double>(first));
  return lowering.builder.AddIf("case", is_taken, inputs, taken, [&](const BuiltTensors& values) {
    return LowerBranches(lowering, subgraphs, first + 1, values);
  });
}

Exprs LowerCase(OperatorCall& call) {
  constexpr size_t kMostBranches = 32;  // Each is nested in the one before.
  const Ints subgraphs = IntsOf(call.options<schema::StablehloCaseOptions>().subgraphs());
  Require(!subgraphs.empty() && call.output_count() > 0, "it has no branch or no result");
  if (subgraphs.size() > kMostBranches) FailUnsupported("more than {} branches are not supported", kMostBranches);
  return AddInOrder(call,
                    [&](const BuiltTensors& inputs) { return LowerBranches(call.lowering(), subgraphs, 0, inputs); });
}

// Only inference over the whole loop can tell which lengths change, so the bodies are built for any.
Exprs LowerWhile(OperatorCall& call) {
  const auto& options = call.options<schema::WhileOptions>();
  Lowering& lowering = call.lowering();
  const auto goes_on = [&](const BuiltTensors& values) -> BuiltTensors {
    const BuiltTensors results = LowerBody(lowering, options.condition_subgraph(), values);
    Require(results.size() == 1, "its condition has {} results", results.size());
    return {Reshape({lowering.builder, results[0]}, {})};
  };
  const auto step = [&](const BuiltTensors& values) {
    BuiltTensors results = LowerBody(lowering, options.body_subgraph(), values);
    for (BuiltTensor& result : results) result.info.shape = Shape::Unknown();
    return results;
  };
  return AddInOrder(
      call, [&](const BuiltTensors& inputs) { return lowering.builder.AddWhile("while", inputs, goes_on, step); });
}

Exprs LowerInline(OperatorCall& call, int64_t subgraph) {
  return SubgraphWalk(call.lowering(), subgraph, false).Run(call.Inputs());
}

Exprs LowerCallOnce(OperatorCall& call) {
  std::vector<int64_t>& initializers = call.lowering().initializers;
  const int64_t subgraph = call.options<schema::CallOnceOptions>().subgraph();
  if (std::ranges::count(initializers, subgraph) == 0) initializers.push_back(subgraph);
  return {};
}

Exprs LowerVarHandle(OperatorCall& call) {
  const std::string name = VariableNameOf(call.stored());
  const auto found = call.lowering().resource_types.find(name);
  const VariableType type =
      found != call.lowering().resource_types.end() ? found->second : VariableType{DType::kFloat32, Shape::Unknown()};
  return {{call.builder(), call.builder().Add("handle", ops::kVarHandleOp, {},
                                              {{"dtype", type.dtype}, {"shape", type.shape}, {"shared_name", name}})}};
}

Exprs LowerReadVariable(OperatorCall& call) {
  return call.walk().ApplyInOrder("ReadVariableOp", call.Inputs(), {{"dtype", call.OutputType()}});
}

Exprs LowerInOrder(OperatorCall& call) { return call.walk().ApplyInOrder(call.op(), call.Inputs()); }

Exprs LowerHashtable(OperatorCall& call) {
  const auto& options = call.options<schema::HashtableOptions>();
  const AttrMap attrs = {{"shared_name", fmt::format("table/{}", options.id())},
                         {"key_dtype", DTypeOf(options.key_type())},
                         {"value_dtype", DTypeOf(options.value_type())}};
  return {{call.builder(), call.builder().Add("table", ops::kHashTableV2, {}, attrs)}};
}

Exprs LowerHashtableFind(OperatorCall& call) {
  return call.walk().ApplyInOrder("LookupTableFindV2", {call.Input(0), call.Input(1), call.Scalar(2)});
}

constexpr OperatorDef kOps[] = {
    {"IF", LowerIf},
    {"STABLEHLO_CASE", LowerCase},
    {"WHILE", LowerWhile},
    {"CALL", [](OperatorCall& call) { return LowerInline(call, call.options<schema::CallOptions>().subgraph()); }},
    {"STABLEHLO_COMPOSITE",
     [](OperatorCall& call) { return LowerInline(call, call.options<schema::CompositeOptions>().subgraph()); }},
    {"CALL_ONCE", LowerCallOnce},
    {"VAR_HANDLE", LowerVarHandle},
    {"READ_VARIABLE", LowerReadVariable},
    {"ASSIGN_VARIABLE", LowerInOrder, "AssignVariableOp"},
    {"HASHTABLE", LowerHashtable},
    {"HASHTABLE_IMPORT", LowerInOrder, "LookupTableImportV2"},
    {"HASHTABLE_FIND", LowerHashtableFind},
    {"HASHTABLE_SIZE", [](OperatorCall& call) { return Exprs{Reshape(LowerInOrder(call)[0], {1})}; },
     "LookupTableSizeV2"},
};

}  // namespace

// The options are the op's name and its NodeDef.
Exprs LowerFlex(OperatorCall& call) {
  constexpr int kGraphNodes = 1;
  const FlexOptions options(call.custom_options());
  const Bytes message = Bytes::Of(WireWriter().Put(kGraphNodes, options.root().AsVector()[1].AsString().str()).Take());
  const Node node = DecodeGraph(message.view, message).nodes.at(0);
  const OpDef* op = OpOf(node);
  const auto is_function = [](const AttrMap::Entry& attr) { return attr.second.get_if<FunctionName>() != nullptr; };
  if (op == nullptr || op->Is(OpRole::kBranch) || std::ranges::any_of(node.attrs, is_function))
    FailUnsupported("TensorFlow's op {} is not supported", node.op);
  const Exprs inputs = call.Inputs();
  const bool uses_state = call.output_count() == 0 || std::ranges::count(inputs, DType::kResource, &Expr::dtype) > 0;
  if (uses_state) return call.walk().ApplyInOrder(op->name, inputs, node.attrs);
  GraphBuilder& builder = call.builder();
  return ExprsOf(builder,
                 builder.AddNode({builder.UniqueName(op->name), op, {inputs.begin(), inputs.end()}, node.attrs}));
}

std::span<const OperatorDef> ControlOperators() { return kOps; }

}  // namespace tensorctl::tflite
