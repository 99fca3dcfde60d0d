#include <algorithm>
#include <utility>

#include "lib/base/cast.h"
#include "lib/base/stored_tensor.h"
#include "lib/convert/evaluate.h"
#include "lib/convert/node_editor.h"
#include "lib/convert/rewrites.h"
#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

std::string NodeOf(std::string_view input) { return std::string(ParseInput(input).node); }

bool HandsOn(const Node& node) {
  return node.op == "Identity" || node.op == "IdentityN" || node.op == "StopGradient" || node.op == "PreventGradient" ||
         node.op == "CheckNumerics";
}

void BypassIdentities(Graph& graph) {
  const std::set<std::string> constant = ConstantNodes(graph);
  NodeEditor editor(graph);
  // Reading a reference variable fixes a moment, and a Switch's output needs a node to be waited for.
  const auto is_needed_after = [&](const std::string& input) {
    const Node* source = editor.Find(input);
    return source == nullptr || FindOp(source->op) == nullptr || source->op.ends_with("Switch") ||
           GivesReference(*source);
  };
  for (Node* node : editor.Ordered()) {
    // Waiting for a constant is waiting for nothing.
    std::erase_if(node->inputs,
                  [&](const std::string& input) { return IsControl(input) && constant.contains(NodeOf(input)); });
    if (!HandsOn(*node) || node->inputs.empty() || IsControl(node->inputs.back()) ||
        std::ranges::any_of(node->inputs, is_needed_after))
      continue;
    for (int i = 0; i < std::ssize(node->inputs); ++i)
      editor.Redirect(ToString(TensorName{node->name, i}), editor.Current(node->inputs[i]));
    if (node->inputs.size() == 1) editor.Redirect('^' + node->name, editor.Current('^' + NodeOf(node->inputs[0])));
  }
}

// Folds a tensor unless that makes the file much larger, as it would for a Fill or for quantized weights.
// For each of those nodes, the bytes of the largest constant that it comes from.
std::map<std::string, size_t> LargestSources(Graph& graph, const std::set<std::string>& constant) {
  std::map<std::string, size_t> largest;
  NodeEditor editor(graph);
  for (const Node* node : editor.Ordered()) {
    if (!constant.contains(node->name)) continue;
    size_t& size = largest[node->name];
    if (node->op == "Const" && node->attrs.ConstantValue("value").elements)
      size = node->attrs.ConstantValue("value").elements.byte_size();
    for (const std::string& input : node->inputs) size = std::max(size, largest[NodeOf(input)]);
  }
  return largest;
}

void FoldConstants(Graph& graph, std::span<const std::string> roots) {
  const std::set<std::string> constant = ConstantNodes(graph);
  std::set<std::string> frontier;
  std::set<std::string> has_other_outputs;
  const auto use = [&](const std::string& input, bool by_constant) {
    if (ParseInput(input).output > 0) has_other_outputs.insert(NodeOf(input));
    if (!by_constant && !IsControl(input) && constant.contains(NodeOf(input)))
      frontier.insert(ToString(TensorName::Parse(input)));
  };
  for (const std::string& root : roots) use(root, false);
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) use(input, constant.contains(node.name));
  }
  for (const Node& node : graph.nodes) {
    if (node.op == "Const") frontier.erase(node.name + ":0");
  }
  std::map<std::string, size_t> largest_source = LargestSources(graph, constant);
  const auto is_too_large = [&](const std::string& tensor, DType dtype, const Shape& shape) {
    constexpr size_t kAlwaysFolded = 16 << 10;
    return std::cmp_greater(shape.size(), std::max(kAlwaysFolded, 2 * largest_source[NodeOf(tensor)]) / SizeOf(dtype));
  };
  // What would be thrown away is not computed, where inference can tell.
  SessionOptions options;
  const std::vector<std::string> candidates(frontier.begin(), frontier.end());
  const std::vector<TensorInfo> infos = InferTensors(graph, candidates);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!kPlainTypes.contains(infos[i].dtype) || !is_too_large(candidates[i], infos[i].dtype, infos[i].shape))
      options.outputs.push_back(candidates[i]);
  }
  const std::vector<Evaluated> results = EvaluateEach({.graph = graph}, options);

  NodeEditor editor(graph);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& value = results[i].value;
    const std::string name = NodeOf(options.outputs[i]);
    if (!value || kHandles.contains(value.dtype()) || is_too_large(name, value.dtype(), value.shape())) continue;
    if (has_other_outputs.contains(name)) {
      editor.Redirect(options.outputs[i], editor.AddConstant(name + "/folded", value));
    } else {
      editor.ReplaceWithConstant(*editor.Find(name), value);
    }
  }
}

// Moves a scale per channel into the weights before it. The arithmetic is added as nodes, for folding to do.
class BatchNormFolder {
 public:
  BatchNormFolder(Graph& graph, std::span<const std::string> roots) : editor_(graph), order_(editor_.Ordered()) {
    for (const std::string& root : roots) Count(root);
    for (const Node* node : order_) {
      for (const std::string& input : node->inputs) Count(input);
    }
  }

  void Fold() {
    for (Node* node : order_) {
      if (node->op.starts_with("FusedBatchNorm")) FoldBatchNorm(*node);
      if (node->op == "Mul") FoldMultiplication(*node);
    }
  }

 private:
  void Count(const std::string& input) {
    ++uses_[NodeOf(input)];
    if (ParseInput(input).output > 0) has_other_outputs_.insert(NodeOf(input));
  }

  // Null unless it is a float32 constant that waits for nothing.
  const Constant* ConstantAt(const std::string& input) {
    const Node* node = editor_.Find(input);
    const bool is_plain =
        node != nullptr && node->op == "Const" && node->inputs.empty() && TypeOf(*node, "dtype") == DType::kFloat32;
    return is_plain ? &node->attrs.ConstantValue("value") : nullptr;
  }

  static bool IsChannelsLast(const Node& node) {
    const auto* format = node.attrs.FindAs<std::string>("data_format");
    return format == nullptr || *format == "NHWC";
  }

  // The node behind `input`, if it has no other use and constant weights or biases as its second input.
  Node* LayerAt(const std::string& input) {
    Node* node = editor_.Find(input);
    const bool fits =
        node != nullptr && uses_[node->name] == 1 && DataInputs(*node).size() == 2 && IsChannelsLast(*node);
    return fits && ConstantAt(node->inputs[1]) != nullptr ? node : nullptr;
  }

  // The shape in which a scale per output channel broadcasts against the layer's weights; nothing for another op.
  std::optional<Shape> ScaleShape(const Node* layer) {
    if (layer == nullptr) return std::nullopt;
    const Shape& weights = ConstantAt(layer->inputs[1])->shape;
    const auto* transposes = layer->attrs.FindAs<bool>("transpose_b");
    if (layer->op == "DepthwiseConv2dNative" && weights.rank() == 4) return weights.Slice(2);
    if (layer->op == "Conv2D" && weights.rank() == 4) return weights.Slice(3);
    if (layer->op != "MatMul" || weights.rank() != 2) return std::nullopt;
    return transposes != nullptr && *transposes ? Shape{weights[0], 1} : weights.Slice(1);
  }

  std::string Add(const Node& owner, const char* op, std::vector<std::string> inputs) {
    return editor_.Add(owner.name + "/folded", op, std::move(inputs), {{"T", DType::kFloat32}});
  }

  void ScaleWeights(Node& layer, const std::string& scale, const Shape& shape) {
    const std::string dims =
        editor_.AddConstant(layer.name + "/scale_shape", Cast(Tensor::Vector(shape.dims()), DType::kInt32));
    const std::string shaped = Add(layer, "Reshape", {scale, dims});
    layer.inputs[1] =
        editor_.Add(layer.name + "/scaled_weights", "Mul", {layer.inputs[1], shaped}, {{"T", DType::kFloat32}});
  }

  void FoldBatchNorm(Node& node) {
    const std::vector<std::string> in = DataInputs(node);
    const auto* is_training = node.attrs.FindAs<bool>("is_training");
    if (is_training == nullptr || *is_training || in.size() != 5 || has_other_outputs_.contains(node.name) ||
        !IsChannelsLast(node))
      return;
    if (!std::all_of(in.begin() + 1, in.end(), [&](const std::string& input) { return ConstantAt(input) != nullptr; }))
      return;
    Node* before = LayerAt(in[0]);
    const bool has_bias = before != nullptr && before->op == "BiasAdd" && before->inputs.size() == 2;
    Node* layer = has_bias ? LayerAt(before->inputs[0]) : before;
    const std::optional<Shape> shape = ScaleShape(layer);
    if (!shape) return;

    const auto* epsilon = node.attrs.FindAs<float>("epsilon");
    constexpr float kDefaultEpsilon = 1e-4F;
    const std::string small =
        editor_.AddConstant(node.name + "/epsilon", Tensor::Scalar(epsilon != nullptr ? *epsilon : kDefaultEpsilon));
    const std::string scale = Add(node, "Mul", {in[1], Add(node, "Rsqrt", {Add(node, "AddV2", {in[4], small})})});
    const std::string mean = has_bias ? Add(node, "Sub", {in[3], before->inputs[1]}) : in[3];
    const std::string bias =
        editor_.Add(node.name + "/bias", "Sub", {in[2], Add(node, "Mul", {mean, scale})}, {{"T", DType::kFloat32}});
    ScaleWeights(*layer, scale, *shape);
    editor_.Replace(node, "BiasAdd", {layer->name, bias}, {{"T", DType::kFloat32}});
  }

  // How TensorFlow 1 spelled batch norm, once its constants are folded.
  void FoldMultiplication(Node& node) {
    if (DataInputs(node).size() != 2) return;
    const int scale_position = ConstantAt(node.inputs[0]) != nullptr ? 0 : 1;
    const Constant* scale = ConstantAt(node.inputs[scale_position]);
    Node* layer = LayerAt(node.inputs[1 - scale_position]);
    const std::optional<Shape> shape = ScaleShape(layer);
    if (scale == nullptr || !shape || scale->shape != Shape{shape->size()}) return;
    ScaleWeights(*layer, node.inputs[scale_position], *shape);
    editor_.Replace(node, "Identity", {layer->name}, {{"T", DType::kFloat32}});
  }

  NodeEditor editor_;
  std::vector<Node*> order_;
  std::map<std::string, int> uses_;
  std::set<std::string> has_other_outputs_;
};

// Equal for equal nodes, and seldom for others.
std::string Fingerprint(const Node& node) {
  std::string text = node.op;
  for (const std::string& input : node.inputs) text += ' ' + ToString(TensorName::Parse(input));
  for (const auto& [name, attr] : node.attrs) text += ' ' + ToString(attr);
  const Tensor elements = node.op == "Const" ? node.attrs.ConstantValue("value").elements : Tensor();
  if (elements && kPlainTypes.contains(elements.dtype()))
    text += std::to_string(std::hash<std::string_view>()(ElementBytes(elements)));
  return text;
}

void MergeDuplicates(Graph& graph) {
  std::map<std::string, std::set<int>> used_outputs;
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) used_outputs[NodeOf(input)].insert(ParseInput(input).output);
  }
  NodeEditor editor(graph);
  std::unordered_multimap<std::string, const Node*> seen;
  for (Node* node : editor.Ordered()) {
    for (std::string& input : node->inputs) input = editor.Current(input);
    if (!IsPure(*node) || HandsOn(*node)) continue;
    std::string fingerprint = Fingerprint(*node);
    const auto [first, last] = seen.equal_range(fingerprint);
    const auto twin =
        std::find_if(first, last, [&](const auto& other) { return Identical(other.second->attrs, node->attrs); });
    if (twin == last) {
      seen.emplace(std::move(fingerprint), node);
      continue;
    }
    for (int output : used_outputs[node->name]) {
      editor.Redirect(ToString(TensorName{node->name, output}), ToString(TensorName{twin->second->name, output}));
    }
  }
}

}  // namespace

bool IsPure(const Node& node) {
  const OpDef* op = FindOp(node.op);
  if (op == nullptr || op->holds_state() || (op->traits & (kStateful | kWritesState | kRandom)) != 0) return false;
  for (std::string_view suffix : {"Switch", "SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond",
                                  "ControlTrigger", "PlaceholderWithDefault"}) {
    if (node.op.ends_with(suffix)) return false;
  }
  bool calls = false;
  ForEachCallee(node, [&](const std::string& /*name*/) { calls = true; });
  const auto touches_state = [](const ArgSpec& arg) { return arg.is_ref || arg.dtype == DType::kResource; };
  return !calls && std::ranges::none_of(SignatureOf(*op).inputs, touches_state) &&
         std::ranges::none_of(SignatureOf(*op).outputs, touches_state);
}

std::set<std::string> ConstantNodes(Graph& graph) {
  std::set<std::string> constant;
  NodeEditor editor(graph);
  for (const Node* node : editor.Ordered()) {
    const auto is_constant = [&](const std::string& input) { return constant.contains(NodeOf(input)); };
    if ((node->op == "NoOp" || IsPure(*node)) && std::ranges::all_of(node->inputs, is_constant))
      constant.insert(node->name);
  }
  return constant;
}

void Optimize(Model& model, std::span<const std::string> roots) {
  const auto tidy = [&] {
    BypassIdentities(model.graph);
    Prune(model, roots);
    FoldConstants(model.graph, roots);
    Prune(model, roots);
  };
  RemoveDeadBranches(model.graph, roots);
  tidy();
  BatchNormFolder(model.graph, roots).Fold();
  tidy();
  MergeDuplicates(model.graph);
  Prune(model, roots);
}

}  // namespace tensorctl
