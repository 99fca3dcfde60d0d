#include "lib/formats/builder/graph_builder.h"

#include <algorithm>
#include <cctype>
#include <span>

#include "lib/analysis/missing_ops.h"
#include "lib/analysis/propagate.h"
#include "lib/base/place.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

constexpr int kProducerVersion = 1645;  // That of TensorFlow 2.15.
constexpr std::string_view kArgumentPrefix = "arg_";

// Whether building a flow changes the node, or gives it bodies.
bool NeedsFlow(const OpNode& node) {
  using enum OpRole;
  return node.Is(kLoop, kBranch, kCall, kComposite, kSwitch, kMerge, ops::kEnter, ops::kExit, ops::kNextIteration) ||
         node.op->inputs.find("Ref(") != std::string_view::npos ||
         node.op->outputs.find("Ref(") != std::string_view::npos;
}

// Propagates shapes through a graph of this one node. So the cost does not depend on what was built before, and the
// answer is the one that validate will give, with the same folding of shape arithmetic.
std::vector<TensorInfo> InferAlone(const Node& node, std::span<const TensorInfo> inputs, int num_outputs,
                                   std::span<const Function> functions) {
  Graph graph{.functions = {functions.begin(), functions.end()}, .producer_version = kProducerVersion};
  FlowRequest request{.targets = {node.name}};
  for (const TensorInfo& input : inputs) {
    request.inputs.push_back(fmt::format("{}/input_{}", node.name, request.inputs.size()));
    graph.nodes.push_back({request.inputs.back(), std::string(ops::kPlaceholder.name), {}, {{"dtype", input.dtype}}});
  }
  graph.nodes.push_back({node.name, node.op, request.inputs, node.attrs});
  for (int i = 0; i < num_outputs; ++i) request.outputs.push_back(ToString(TensorName{node.name, i}));

  Findings findings;
  Flow flow = BuildFlow(graph, request, findings);
  PropagateShapes(flow, inputs, Environment(), findings);
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::kError) continue;
    throw Error(finding.kind, finding.node == node.name ? finding.message : ToString(finding));
  }
  std::vector<TensorInfo> outputs;
  outputs.reserve(flow.outputs.size());
  for (const Port port : flow.outputs) outputs.push_back(flow.info(port));
  return outputs;
}

std::string OutputName(const OpNode& node, int output, bool is_in_body) {
  if (!is_in_body) return output == 0 ? node.name : ToString(TensorName{node.name, output});
  return node.name + ':' + OutputNameInFunction(node, output);
}

bool HasEffect(const OpNode& node, std::span<const Function> bodies) {
  return node.op->has(kWritesState) || node.Is(ops::kAssert) ||
         std::ranges::any_of(bodies, [](const Function& body) { return !body.control_returns.empty(); });
}

}  // namespace

GraphBuilder::GraphBuilder(Model& model, Inference inference) : model_(model), inference_(inference), frames_(1) {
  model.graph.producer_version = kProducerVersion;
}

GraphBuilder::Scope::Scope(GraphBuilder& builder, std::string_view name)
    : prefix_(builder.frames_.back().prefix), outer_length_(prefix_.size()) {
  prefix_.append(name) += '/';
}

std::string GraphBuilder::ArgumentName(size_t position) { return fmt::format("{}{}", kArgumentPrefix, position); }

std::string GraphBuilder::UniqueName(std::string_view name) {
  Frame& frame = frames_.back();
  std::string whole = frame.prefix + std::string(name);
  const auto may_start = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  std::ranges::replace_if(
      whole, [&](char c) { return !may_start(c) && c != '/' && c != '-'; }, '_');
  // A numbered "arg" would look like an argument too.
  const bool is_reserved = is_in_body() && (whole + '_').starts_with(kArgumentPrefix);
  if (whole.empty() || !may_start(whole[0]) || is_reserved) whole.insert(0, "node");
  return frame.names.TakeLike(whole);
}

BuiltTensor GraphBuilder::Capture(BuiltTensor tensor) {
  const auto owner = std::ranges::find(frames_, tensor.body, &Frame::id);
  if (owner == frames_.end()) Fail(ErrorKind::kInternal, "{} is used outside the body that computes it", tensor.name);
  for (auto frame = owner + 1; frame != frames_.end(); ++frame) {
    Interface& interface = *frame->interface;
    const size_t next = interface.arguments.size() + interface.captures.size();
    const auto [entry, is_new] = interface.capture_positions.try_emplace(tensor.name, next);
    if (is_new) interface.captures.push_back(tensor);
    tensor.name = ArgumentName(entry->second);
    tensor.body = frame->id;
  }
  return tensor;
}

BuiltTensors GraphBuilder::Insert(NodeSpec spec, size_t first_function) {
  OpNode bound{spec.name, spec.op, std::move(spec.attrs)};
  CompleteAttrs(bound, static_cast<int>(spec.inputs.size()));
  std::vector<DType> input_dtypes;
  std::vector<TensorInfo> inputs;
  for (const BuiltTensor& input : spec.inputs) {
    input_dtypes.push_back(input.dtype());
    inputs.push_back(input.info);
  }
  std::vector<TensorInfo> infos;
  for (const DType dtype : BindTypes(bound, input_dtypes)) infos.push_back({dtype});

  Node node{.name = spec.name, .op = std::string(spec.op->name), .attrs = bound.attrs, .line = spec.line};
  const auto bodies = std::span<const Function>(model_.graph.functions).subspan(first_function);
  if (inference_ == Inference::kShapes && NeedsFlow(bound)) {
    infos = InferAlone(node, inputs, static_cast<int>(infos.size()), bodies);
  } else if (inference_ == Inference::kShapes) {
    const Environment environment;
    NodeState state{&bound, std::move(inputs), std::move(infos), &environment};
    InferAndFoldSmall(state);
    infos = std::move(state.outputs);
  }
  for (BuiltTensor& input : spec.inputs) node.inputs.push_back(Capture(std::move(input)).name);
  for (const std::string& earlier : spec.after) node.inputs.push_back('^' + earlier);

  Frame& frame = frames_.back();
  if (is_in_body() && HasEffect(bound, bodies))
    frame.function.control_returns[fmt::format("effect_{}", frame.function.nodes.size())] = node.name;
  (is_in_body() ? frame.function.nodes : model_.graph.nodes).push_back(std::move(node));
  BuiltTensors outputs;
  outputs.reserve(infos.size());
  for (int i = 0; i < std::ssize(infos); ++i)
    outputs.push_back({OutputName(bound, i, is_in_body()), std::move(infos[i]), frame.id});
  return outputs;
}

BuiltTensors GraphBuilder::AddNode(NodeSpec spec) { return Insert(std::move(spec), model_.graph.functions.size()); }

BuiltTensor GraphBuilder::Add(std::string_view name, OpHandle op, BuiltTensors inputs, AttrMap attrs) {
  NodeSpec spec{UniqueName(name), &RowOf(op), std::move(inputs), std::move(attrs)};
  const BuiltTensors outputs = At(fmt::format("{} ({})", spec.name, op.name), [&] { return AddNode(std::move(spec)); });
  if (outputs.empty()) Fail(ErrorKind::kInternal, "{} has no output; use AddNode", op.name);
  return outputs[0];
}

BuiltTensor GraphBuilder::AddConstant(std::string_view name, const Tensor& value) {
  return Add(name, ops::kConst, {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}});
}

BuiltTensor GraphBuilder::AddPlaceholder(std::string_view name, DType dtype, const Shape& shape) {
  return Add(name, ops::kPlaceholder, {}, {{"dtype", dtype}, {"shape", shape}});
}

BuiltTensors GraphBuilder::AddRefusal(std::string_view name, std::string op, const std::string& reason,
                                      const BuiltTensors& inputs, std::span<const DType> outputs) {
  if (is_in_body()) FailUnsupported("{}", reason);
  Node& node = model_.graph.nodes.emplace_back(Node{UniqueName(name), std::move(op)});
  node.attrs.Set(kRefusalAttr, reason);
  for (const BuiltTensor& input : inputs) node.inputs.push_back(input.name);
  BuiltTensors results;
  for (const DType dtype : outputs)
    results.push_back({ToString(TensorName{node.name, static_cast<int>(results.size())}), {dtype}});
  return results;
}

void GraphBuilder::AddAlias(std::string_view name, const BuiltTensor& tensor) {
  if (tensor.body != 0) Fail(ErrorKind::kInternal, "{} is inside a body, so it cannot be named {}", tensor.name, name);
  model_.aliases.emplace(name, ToString(TensorName::Parse(tensor.name)));
}

}  // namespace tensorctl
