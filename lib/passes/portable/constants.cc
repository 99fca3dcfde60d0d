// Inference has computed the values. This puts them in the flow, waiting for the anchors of what they replace.
//
//   Reshape(x, Pack(Size(x)))   =>   Reshape(x, [24])
#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/passes/anchors.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// Which values may go into a file. A large Fill, or quantized weights as floats, would make it much larger.
class FileGrowth {
 public:
  explicit FileGrowth(const Flow& flow) : flow_(flow), largest_source_(flow.nodes.size()) {
    for (size_t i = 0; i < flow.nodes.size(); ++i) {
      const FlowNode& node = flow.nodes[i];
      if (node.outputs.empty() || !node.outputs[0].value) continue;
      if (node.Is(ops::kConst)) largest_source_[i] = StoredBytes(node);
      if (node.Is(ops::kInput)) largest_source_[i] = ContentBytes(node.outputs[0].value);
      for (Port port : node.inputs) largest_source_[i] = std::max(largest_source_[i], largest_source_[port.node]);
    }
  }

  bool Allows(int index) const {
    constexpr int64_t kAlwaysFolded = 16 << 10;
    const FlowNode& node = flow_.nodes[index];
    if (node.Is(ops::kInput, ops::kIdentityN) || IsIdentity(node)) return false;  // It would be a second copy.
    const int64_t most = std::max(kAlwaysFolded, 2 * largest_source_[index]);
    return std::ranges::all_of(node.outputs, [&](const TensorInfo& info) { return ContentBytes(info.value) <= most; });
  }

 private:
  const Flow& flow_;
  std::vector<int64_t> largest_source_;  // By node, the bytes of the largest constant that it comes from.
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
