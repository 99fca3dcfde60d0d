// A recurrent layer multiplies each step's input by the same weights. One matmul over all the steps,
// before the loop, reads those weights once and has enough rows to run at full speed.
//
//   While(list of x, w) { MatMul(list[i], w) }   =>   While(BatchMatMulV2(x, w)) { @Row(all, i) }
#include <algorithm>

#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// The results for all steps have to be kept, so this is for sequences whose results stay near the cache.
constexpr int64_t kMostResults = 1 << 24;

// The bodies have not been inferred yet, so only their dtypes are known.
class Lifter {
 public:
  Lifter(Editor& outer, int loop)
      : outer_(outer),
        loop_(loop),
        condition_flow_(*outer.node(loop).bodies[0]),
        body_flow_(*outer.node(loop).bodies[1]),
        condition_(condition_flow_, outer.context()),
        body_(body_flow_, outer.context()) {}

  void Run() {
    for (int i = 0, count = body_.size(); i < count; ++i) {
      if (body_.IsSound(i, ops::kMatMul)) Lift(i);
    }
    if (!body_.has_changed()) return;
    DropUnreadLists();
    outer_.Update(loop_, [&](FlowNode& loop) {
      loop.bodies.clear();
      for (Flow* part : {&condition_flow_, &body_flow_}) {
        OrderNodes(*part);
        loop.bodies.push_back(std::make_shared<Flow>(std::move(*part)));
      }
    });
  }

 private:
  Port SourceOf(Port inner) const {
    while (body_.IsSound(inner.node, ops::kIdentity)) inner = body_.producer(inner).inputs[0];
    return inner;
  }

  // What a tensor of the body is outside it, if it is the same in every iteration.
  std::optional<Port> Outside(Port inner) const {
    const auto input = std::ranges::find(body_flow_.inputs, SourceOf(inner).node);
    const auto position = static_cast<int>(input - body_flow_.inputs.begin());
    if (input == body_flow_.inputs.end() || !PassesThrough(body_flow_, position)) return std::nullopt;
    return outer_.node(loop_).inputs[position];
  }

  // Null unless it is constant.
  Tensor WeightsAt(Port inner, bool is_unpacked = false) const {
    const int source = SourceOf(inner).node;
    if (body_.IsSound(source, ops::kConst)) return body_.node(source).attrs.ConstantValue("value").ToTensor();
    // A GRU keeps its two biases as the rows of one.
    if (body_.IsSound(source, ops::kUnpack) && body_.node(source).attrs.Int("axis") == 0 && !is_unpacked) {
      const Tensor rows = WeightsAt(body_.node(source).inputs[0], true);
      if (!rows || rows.rank() != 2 || rows.dim(0) != std::ssize(body_.node(source).outputs)) return {};
      return rows.Part(SourceOf(inner).output * rows.dim(1), {rows.dim(1)});
    }
    const std::optional<Port> outer = Outside(inner);
    return outer ? outer_.info(*outer).value : Tensor();
  }

  // A list that is now only handed on need not be made. An empty one takes its place.
  void DropUnreadLists() {
    for (int k = 0; k < std::ssize(body_flow_.inputs); ++k) {
      const int list = outer_.node(loop_).inputs[k].node;
      if (!outer_.IsSound(list, ops::kTensorListFromTensor) || !PassesThrough(body_flow_, k)) continue;
      int node = body_flow_.inputs[k];
      while (body_.IsSound(body_.OnlyReader(node), ops::kIdentity)) node = body_.OnlyReader(node);
      if (!body_.ReadersOf(node).empty() || std::ranges::count(body_flow_.outputs, node, &Port::node) != 1 ||
          condition_.IsLive(condition_flow_.inputs[k]) || outer_.IsRead({loop_, k}))
        continue;
      const Port none = outer_.AddConstant(list, Tensor::Scalar(0));
      const Port empty =
          outer_.Add(list, {ops::kTensorListReserve, {outer_.node(list).inputs[1], none}, outer_.node(list).attrs});
      outer_.Update(loop_, [&](FlowNode& loop) { loop.inputs[k] = empty; });
    }
  }

  // Returns the tensor as the body sees it.
  Port PassIn(Port outer) {
    const TensorInfo& info = outer_.info(outer);
    outer_.Update(loop_, [&](FlowNode& loop) {
      AttrList dtypes = *loop.attrs.FindAs<AttrList>("T");
      dtypes.emplace_back(info.dtype);
      loop.attrs.Set("T", std::move(dtypes));
      loop.inputs.push_back(outer);
      loop.outputs.push_back(info);
    });
    const FlowNode input = MakeInput(outer_.node(loop_).name, info.dtype, info.shape);
    condition_.AddInput(input, false);
    return body_.AddInput(input, true);
  }

  // The tensor outside the loop of which the node takes one step, through a list or, as TFLite does, by gathering.
  std::optional<Port> SequenceOf(int item) const {
    if (!body_.IsSound(item, ops::kTensorListGetItem, ops::kGatherV2)) return std::nullopt;
    const FlowNode& node = body_.node(item);
    const std::optional<Port> source = Outside(node.inputs[0]);
    if (!source) return std::nullopt;
    if (node.Is(ops::kTensorListGetItem)) {
      if (!outer_.IsSound(source->node, ops::kTensorListFromTensor)) return std::nullopt;
      return outer_.producer(*source).inputs[0];
    }
    const auto counter = std::ranges::find(body_flow_.inputs, SourceOf(node.inputs[1]).node);
    const Tensor axis = node.inputs.size() == 3 ? WeightsAt(node.inputs[2]) : Tensor();
    if (counter == body_flow_.inputs.end() || !axis || axis.size() != 1 || axis.ToInt() != 0) return std::nullopt;
    const TensorInfo& index = outer_.node(loop_).outputs[counter - body_flow_.inputs.begin()];
    return index.dtype == DType::kInt32 && index.shape == Shape() ? source : std::nullopt;
  }

  void Lift(int index) {
    const FlowNode matmul = body_.node(index);
    const int item = SourceOf(matmul.inputs[0]).node;
    const std::optional<Port> whole = SequenceOf(item);
    if (matmul.attrs.Bool("transpose_a") || matmul.outputs[0].dtype != DType::kFloat32 || !whole) return;
    const Port sequence = *whole;
    const Shape steps = outer_.info(sequence).shape;
    const Tensor weights = WeightsAt(matmul.inputs[1]);
    const bool transposed = matmul.attrs.Bool("transpose_b");
    if (!weights || weights.rank() != 2 || !steps.is_known() || steps.rank() != 3 ||
        steps[2] != weights.dim(transposed ? 1 : 0) || outer_.info(sequence).dtype != DType::kFloat32) {
      return;
    }
    const Shape results = {steps[0], steps[1], weights.dim(transposed ? 0 : 1)};
    if (results.size() == 0 || results.size() > kMostResults) return;
    Port all = outer_.Add(
        loop_, {ops::kBatchMatMulV2, {sequence, outer_.AddConstant(loop_, weights)}, {{"adj_y", transposed}}});
    outer_.Update(all.node, [&](FlowNode& lifted) {
      lifted.name = matmul.name;
      lifted.origin = matmul.origin;
    });
    const int reader = body_.OnlyReader(index);
    if (body_.IsSound(reader, ops::kBiasAdd, ops::kAddV2) && body_.node(reader).inputs[0].node == index) {
      const Tensor bias = WeightsAt(body_.node(reader).inputs[1]);
      if (bias && bias.shape() == Shape{results[2]}) {
        all = outer_.Add(all.node, {ops::kAddV2, {all, outer_.AddConstant(loop_, bias)}});
        index = reader;
      }
    }
    body_.Fuse(index, {ops::kRow, {PassIn(all), body_.node(item).inputs[1]}});
  }

  Editor& outer_;
  int loop_;
  Flow condition_flow_;
  Flow body_flow_;
  Editor condition_;
  Editor body_;
};

}  // namespace

void LiftLoopMatMuls(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, OpRole::kLoop)) Lifter(editor, i).Run();
  }
}

}  // namespace tensorctl
