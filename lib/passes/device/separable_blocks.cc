// The wide tensors between the stages then stay in the cache. Without a projection, the channels' means are summed
// while they are being made, for squeeze-and-excitation.
//
//   @Conv<1x1>(@DepthwiseConv(@Conv(x)))   =>   @Separable(x)
#include "lib/passes/device/conv_geometry.h"

namespace tensorctl {
namespace {

constexpr int kNone = Editor::kNone;

class SeparableFuser {
 public:
  SeparableFuser(Editor& editor, int depthwise) : editor_(editor), depthwise_(depthwise) {}

  void Run() {
    const std::array stages = {FindExpansion(), depthwise_, FindProjection()};
    const int mean = stages[2] == kNone ? FindMean() : kNone;
    if (stages[0] == kNone && stages[2] == kNone && mean == kNone) return;
    const int last = stages[2] != kNone ? stages[2] : depthwise_;
    auto block = std::make_shared<SeparableParameters>();
    std::vector<Port> inputs;
    for (size_t i = 0; i < stages.size(); ++i) {
      if (stages[i] == kNone) continue;
      const FlowNode& stage = editor_.node(stages[i]);
      if (inputs.empty()) inputs.push_back(stage.inputs[0]);
      inputs.push_back(stage.inputs[1]);
      block->stages[i] = {*GeometryOf(editor_, stages[i], {stage.op->name}),
                          std::dynamic_pointer_cast<const FusedParameters>(stage.parameters)};
    }
    const FlowNode& heir = editor_.node(last);
    AttrMap attrs = {{"residuals", heir.attrs.Int("residuals")},
                     {"averages", int64_t{mean != kNone ? 1 : 0}},
                     {"stages", std::ssize(inputs) - 1}};
    if (HasResidual(heir)) inputs.push_back(heir.inputs.back());
    block->shape = heir.outputs[0].shape;
    if (mean != kNone) block->mean_shape = editor_.info({mean, 0}).shape;
    editor_.Fuse(last, {ops::kSeparable, std::move(inputs), std::move(attrs), block});
    editor_.NameAfter(last, depthwise_);
    if (mean == kNone) return;
    editor_.Update(last, [&](FlowNode& node) { node.outputs[1].shape = block->mean_shape; });
    editor_.Forward(mean, {last, 1});
  }

 private:
  int FindExpansion() const {
    const int index = editor_.node(depthwise_).inputs[0].node;
    const std::optional<ConvShape> shape = GeometryOf(editor_, index, ops::kFusedConv);
    // With more taps and many channels, Winograd's form saves more.
    constexpr int64_t kMostChannelsWithTaps = 15;
    if (!shape || editor_.OnlyReader(index) != depthwise_ || shape->groups != 1 || HasResidual(editor_.node(index)) ||
        !KeepsItsShape(editor_.node(index), *shape) || (shape->taps() > 1 && shape->channels > kMostChannelsWithTaps))
      return kNone;
    return index;
  }

  int FindProjection() const {
    const int index = editor_.OnlyReader(depthwise_);
    const std::optional<ConvShape> shape = GeometryOf(editor_, index, ops::kFusedConv);
    if (!IsPointwise(shape) || editor_.node(index).inputs[0].node != depthwise_ ||
        HasResidual(editor_.node(depthwise_)))
      return kNone;
    // A wider result is better kept in the cache by the depthwise convolution that reads it, if there is one.
    if (shape->filters > shape->channels && GeometryOf(editor_, editor_.OnlyReader(index), ops::kDepthwiseConv))
      return kNone;
    return index;
  }

  int FindMean() const {
    for (const int index : editor_.ReadersOf(depthwise_)) {
      if (!editor_.IsSound(index, ops::kMean)) continue;
      const Tensor* axes = editor_.ConstantAt(editor_.node(index).inputs[1]);
      if (axes != nullptr && axes->ToInts() == std::vector<int64_t>{1, 2}) return index;
    }
    return kNone;
  }

  Editor& editor_;
  int depthwise_;
};

}  // namespace

void FuseSeparables(Editor& editor) {
  // Smaller images leave a GEMM too few rows; in a batch they are better served all at once.
  constexpr int64_t kLeastSide = 4;
  for (int i = 0; i < editor.size(); ++i) {
    const std::optional<ConvShape> shape = GeometryOf(editor, i, ops::kDepthwiseConv);
    if (shape && shape->filters == shape->channels && KeepsItsShape(editor.node(i), *shape) &&
        std::min(shape->height().output, shape->width().output) >= kLeastSide)
      SeparableFuser(editor, i).Run();
  }
}

}  // namespace tensorctl
