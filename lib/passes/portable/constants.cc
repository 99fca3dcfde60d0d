// Inference has computed the values. This puts them in the flow, waiting for the anchors of what they replace.
//
//   Reshape(x, Pack(Size(x)))   =>   Reshape(x, [24])
#include <algorithm>
#include <set>

#include "lib/analysis/propagate.h"
#include "lib/passes/anchors.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// Which values may go into a file. A large Fill, or quantized weights as floats, would make it much larger. So would
// a second form of a weight, such as the transpose of an embedding that is also the output layer.
class FileGrowth {
 public:
  explicit FileGrowth(const Flow& flow)
      : flow_(flow),
        sources_(flow.nodes.size()),
        form_bytes_(flow.nodes.size()),
        forms_(flow.nodes.size()),
        is_quantized_(flow.nodes.size()) {
    for (int i = 0; i < std::ssize(flow.nodes); ++i) {
      const FlowNode& node = flow.nodes[i];
      if (!HasValue(i)) continue;
      sources_[i].node = i;
      if (node.Is(ops::kConst)) sources_[i].bytes = StoredBytes(node);
      if (node.Is(ops::kInput)) sources_[i].bytes = ContentBytes(node.outputs[0].value);
      is_quantized_[i] = kQuantized.contains(node.outputs[0].dtype) && node.Is(ops::kBitcast);
      for (Port port : node.inputs) {
        if (sources_[port.node].bytes > sources_[i].bytes) sources_[i] = sources_[port.node];
        if (is_quantized_[port.node]) is_quantized_[i] = true;
      }
    }
    for (const Port port : NeededValues()) {
      const int64_t bytes = ContentBytes(flow.info(port).value);
      if (bytes <= kAlwaysFolded) continue;
      form_bytes_[sources_[port.node].node] += bytes;
      ++forms_[sources_[port.node].node];
    }
  }

  bool Allows(int index) const {
    const FlowNode& node = flow_.nodes[index];
    if (node.Is(ops::kInput, ops::kIdentityN) || IsIdentity(node)) return false;  // It would be a second copy.
    if (is_quantized_[index]) return false;  // The integer kernels need it as it is spelt.
    const Source& source = sources_[index];
    const bool is_tied = forms_[source.node] > 1 && form_bytes_[source.node] > source.bytes;
    const int64_t most = std::max(kAlwaysFolded, is_tied ? 0 : 2 * source.bytes);
    return std::ranges::all_of(node.outputs, [&](const TensorInfo& info) { return ContentBytes(info.value) <= most; });
  }

 private:
  static constexpr int64_t kAlwaysFolded = 16 << 10;

  // The largest constant that a value comes from.
  struct Source {
    int node = 0;
    int64_t bytes = 0;
  };

  bool HasValue(int index) const { return !flow_.nodes[index].outputs.empty() && flow_.nodes[index].outputs[0].value; }

  // The known values that the rest of the flow reads, each once however many identities hand it on.
  std::set<Port> NeededValues() const {
    std::set<Port> needed;
    const auto need = [&](Port port) {
      if (!HasValue(port.node) || !flow_.info(port).value) return;
      while (!flow_.nodes[port.node].is_broken && IsIdentity(flow_.nodes[port.node]) &&
             flow_.info(flow_.nodes[port.node].inputs[0]).value)
        port = flow_.nodes[port.node].inputs[0];
      needed.insert(port);
    };
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      if (!HasValue(i)) std::ranges::for_each(flow_.nodes[i].inputs, need);
    }
    std::ranges::for_each(flow_.outputs, need);
    return needed;
  }

  const Flow& flow_;
  std::vector<Source> sources_;  // By node.
  // By source: the large values that are needed of it.
  std::vector<int64_t> form_bytes_;
  std::vector<int> forms_;
  std::vector<bool> is_quantized_;  // By node: whether it comes from an integer network's weights.
};

bool IsKnown(const FlowNode& node) {
  const auto has_value = [](const TensorInfo& info) { return info.value && !kHandles.contains(info.dtype); };
  return !node.outputs.empty() && !node.Is(ops::kConst) && std::ranges::all_of(node.outputs, has_value);
}

void BecomeSource(Editor& editor, int index, Operation operation, const std::vector<int>& anchors) {
  editor.Update(index, [&](FlowNode& node) { node.control_inputs = anchors; });
  editor.Rebuild(index, std::move(operation));
}

void ReplaceWithConstants(Editor& editor, int index, const std::vector<int>& anchors) {
  const std::vector<TensorInfo> outputs = editor.node(index).outputs;
  const bool is_input = editor.node(index).Is(ops::kInput);
  if (outputs.size() == 1 && !is_input) {
    const Tensor& value = outputs[0].value;
    return BecomeSource(editor, index, {ops::kConst, {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}}},
                        anchors);
  }
  std::vector<Port> constants;
  constants.reserve(outputs.size());
  for (const TensorInfo& output : outputs) constants.push_back(editor.AddConstant(index, output.value, anchors));
  editor.ReplaceUses(index, constants);
  if (!is_input) BecomeSource(editor, index, {ops::kNoOp}, anchors);
}

}  // namespace

// From the last node back, so that only the ends of a constant part are replaced, and the rest just goes.
void FoldConstants(Editor& editor) {
  const Flow& flow = editor.flow();
  const auto is_settled = [&](const FlowNode& node) { return IsKnown(node) || IsPassingAssertion(flow, node); };
  if (std::ranges::none_of(flow.nodes, is_settled)) return;
  const Anchors anchors(flow);
  const auto growth = editor.context().use == kOptimizing ? std::optional<FileGrowth>(flow) : std::nullopt;
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (!editor.IsSound(i) || !anchors.IsReplaceable(i)) continue;
    if (IsPassingAssertion(flow, editor.node(i))) {
      BecomeSource(editor, i, {ops::kNoOp}, anchors.Before(i));
    } else if (IsKnown(editor.node(i)) && (!growth || growth->Allows(i))) {
      ReplaceWithConstants(editor, i, anchors.Before(i));
    }
  }
}

}  // namespace tensorctl
