// Gives the scale, bias and ReLU after a convolution or matmul the one spelling that `scaled-weights` folds and that
// other runtimes fuse, and moves them ahead of a reshape.
//
//   Relu(Squeeze(Conv2D(x, w)) - b [1, 1, c])   =>   Squeeze(Relu(BiasAdd(Conv2D(x, w), -b [c])))
#include <set>

#include "lib/passes/channels.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

class TailRewriter {
 public:
  explicit TailRewriter(Editor& editor) : editor_(editor) {}

  void Run() {
    for (int i = 0, count = editor_.size(); i < count; ++i) {
      if (!editor_.IsSound(i) || editor_.node(i).outputs.size() != 1 || HasChannelsFirst(editor_.node(i))) continue;
      if (editor_.node(i).Is(ops::kConv2D, ops::kConv3D, ops::kDepthwiseConv2dNative, ops::kConv2DBackpropInput,
                             ops::kConv3DBackpropInputV2, ops::kMatMul, ops::kBatchMatMulV2)) {
        if (editor_.ConstantAt(editor_.node(i).inputs[1]) != nullptr) tails_.insert(i);
      } else {
        Rewrite(i);
      }
    }
  }

 private:
  bool IsTail(int index) { return tails_.contains(index) && editor_.OnlyReader(index) != Editor::kNone; }

  bool IsViewOfTail(Port port) {
    if (!editor_.IsSound(port.node, ops::kReshape, ops::kSqueeze, ops::kExpandDims) ||
        editor_.OnlyReader(port.node) == Editor::kNone)
      return false;
    const Port source = editor_.producer(port).inputs[0];
    return IsTail(source.node) && editor_.info(source).shape.rank() >= 2 &&
           editor_.info(source).shape[-1] == editor_.info(port).shape[-1];
  }

  // Null unless it is a constant with one value, or one for each channel of `shape`.
  Tensor PerChannel(Port port, const Shape& shape, float sign) const {
    const Tensor* constant = editor_.ConstantAt(port);
    if (constant == nullptr || constant->rank() > shape.rank() ||
        (constant->size() != 1 && (constant->size() != shape[-1] || constant->dim(-1) != shape[-1])))
      return {};
    const Tensor given = constant->Aligned();
    Tensor values(DType::kFloat32, {shape[-1]});
    for (int64_t c = 0; c < values.size(); ++c)
      values.mutable_data<float>()[c] = sign * given.data<float>()[c % given.size()];
    return values;
  }

  void Rewrite(int index) {
    using enum FloatFunction;
    const FlowNode node = editor_.node(index);
    const std::optional<FloatFunction> function = node.Is(ops::kBiasAdd) ? kAdd : editor_.FunctionOf(index);
    const bool is_clamp = function == kRelu || function == kRelu6;
    if ((!is_clamp && function != kAdd && function != kSub && function != kMul) ||
        node.outputs[0].dtype != DType::kFloat32)
      return;
    const int side = !is_clamp && function != kSub && editor_.ConstantAt(node.inputs[0]) != nullptr ? 1 : 0;
    const Port x = node.inputs[side];
    const Shape shape = editor_.info(x).shape;
    if (shape.rank() < 2 || shape[-1] <= 0) return;
    const bool is_viewed = IsViewOfTail(x);
    if (!is_viewed && !IsTail(x.node)) return;

    Operation step{{node.op->name}, {is_viewed ? editor_.producer(x).inputs[0] : x}};
    if (!is_clamp) {
      const Tensor values = PerChannel(node.inputs[1 - side], shape, function == kSub ? -1 : 1);
      if (!values) return;
      step.op = function == kMul ? ops::kMul : ops::kBiasAdd;
      step.inputs.push_back(editor_.AddConstant(index, values));
    }
    int last = index;
    if (is_viewed) {
      const FlowNode view = editor_.producer(x);
      Operation moved{{view.op->name}, view.inputs, view.attrs};
      moved.inputs[0] = editor_.Add(index, std::move(step));
      last = moved.inputs[0].node;
      editor_.Fuse(index, std::move(moved));
    } else {
      editor_.Rebuild(index, std::move(step));
    }
    if (!is_clamp) tails_.insert(last);
  }

  Editor& editor_;
  std::set<int> tails_;  // The layers, and the scales and biases that follow them.
};

}  // namespace

void CanonicalizeLayerTails(Editor& editor) { TailRewriter(editor).Run(); }

}  // namespace tensorctl
