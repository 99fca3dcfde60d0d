// A transpose moves down past the ops that work in any layout, until it meets one that undoes it. A network with its
// channels first is then left with one at each end.
//
//   Transpose(Relu(Transpose(x, p) + y), q)   =>   Transpose(Relu(x + Transpose(y, p^-1)), p[q])
//   Transpose(x) that moves no data           =>   Reshape(x), or x
#include <algorithm>

#include "lib/passes/channels.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

using Order = std::vector<int64_t>;

Order InverseOf(const Order& order) {
  Order inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

class TransposeSinker {
 public:
  explicit TransposeSinker(Editor& editor) : editor_(editor), leads_(editor.size()) {}

  void Run() {
    const int count = editor_.size();
    for (int i = count - 1; i >= 0; --i) {
      const Kind kind = KindOf(i);
      leads_[i] = kind == Kind::kTranspose || kind == Kind::kReduction ||
                  (kind != Kind::kOther && std::ranges::any_of(editor_.ReadersOf(i), [&](int r) { return Leads(r); }));
    }
    for (int i = 0; i < count; ++i) {
      if (const Kind kind = KindOf(i); kind != Kind::kOther && kind != Kind::kTranspose) Sink(i, kind);
      Merge(i);
    }
    for (int i = 0; i < editor_.size(); ++i) BecomeReshape(i);
  }

 private:
  enum class Kind { kOther, kTranspose, kElementwise, kPad, kConcat, kReduction };

  // Nothing unless the node is a transpose that has been checked.
  std::optional<Order> OrderOf(int index) const {
    if (!editor_.IsSound(index, ops::kTranspose)) return std::nullopt;
    const FlowNode& node = editor_.node(index);
    const Tensor* order = editor_.ConstantAt(node.inputs[1]);
    if (order == nullptr || !editor_.info(node.inputs[0]).shape.has_rank()) return std::nullopt;
    return Axes(*order, static_cast<int>(order->size()));
  }

  static Order Axes(const Tensor& constant, int rank) {
    Order axes = constant.Aligned().ToInts();
    for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
    return axes;
  }

  Kind KindOf(int index) const {
    if (OrderOf(index)) return Kind::kTranspose;
    const FlowNode& node = editor_.node(index);
    if (!editor_.IsSound(index) || node.inputs.empty() || node.outputs.size() != 1 ||
        node.outputs[0].shape.size() <= 0 || editor_.info(node.inputs[0]).shape.size() <= 0)
      return Kind::kOther;
    if (node.op->function || node.Is(ops::kLeakyRelu, ops::kBiasAdd)) return Kind::kElementwise;
    if (editor_.ConstantAt(node.Is(ops::kConcatV2) || node.inputs.size() < 2 ? node.inputs.back() : node.inputs[1]) ==
        nullptr)
      return Kind::kOther;
    if (node.Is(ops::kPad, ops::kPadV2, ops::kMirrorPad)) return Kind::kPad;
    if (node.Is(ops::kConcatV2)) return Kind::kConcat;
    if (!node.Is(ops::kMean, ops::kSum, ops::kMax)) return Kind::kOther;
    // One along the last axis alone is fastest where it is.
    const int rank = editor_.info(node.inputs[0]).shape.rank();
    return Axes(*editor_.ConstantAt(node.inputs[1]), rank) == Order{rank - 1} ? Kind::kOther : Kind::kReduction;
  }

  // Whether a transpose before the node may vanish, or shrink, further on.
  bool Leads(int index) const { return index >= std::ssize(leads_) || leads_[index]; }

  Port Constant(int beside, const Order& values) { return editor_.AddConstant(beside, Tensor::Vector(values)); }

  // The order of the transposes that make the node's large operands, if moving past the node leaves no more of them.
  std::optional<Order> CommonOrder(int index, Kind kind, std::span<const Port> operands) {
    const Shape& shape = editor_.info(kind == Kind::kElementwise ? Port{index, 0} : operands[0]).shape;
    std::optional<Order> common;
    for (const Port port : operands) {
      const int64_t size = editor_.info(port).shape.size();
      if (size <= 0) return std::nullopt;
      if (kind == Kind::kElementwise && size * 4 <= shape.size()) continue;
      const std::optional<Order> order = OrderOf(port.node);
      if (!order || std::ssize(*order) != shape.rank() || *order != common.value_or(*order) ||
          editor_.IsExposed(port.node))
        return std::nullopt;
      const auto goes_on = [&](int reader) { return Leads(reader) || (reader == index && kind == Kind::kElementwise); };
      if (!std::ranges::all_of(editor_.ReadersOf(port.node), goes_on)) return std::nullopt;
      common = order;
    }
    return common;
  }

  // The operand as it would be before a transpose in that order.
  Port Untransposed(int beside, Port port, const Order& order) {
    if (OrderOf(port.node) == order) return editor_.producer(port).inputs[0];
    Shape shape = editor_.info(port).shape;
    if (shape.rank() == 0) return port;
    while (shape.rank() < std::ssize(order)) shape.Insert(0, 1);
    const Port whole = Reshaped(editor_, beside, port, shape);
    return editor_.Add(beside, {ops::kTranspose, {whole, Constant(beside, InverseOf(order))}});
  }

  void Sink(int index, Kind kind) {
    std::vector<Port> in = editor_.node(index).inputs;
    const size_t operands = kind == Kind::kElementwise ? in.size() : kind == Kind::kConcat ? in.size() - 1 : 1;
    std::optional<Order> order = CommonOrder(index, kind, std::span(in).first(operands));
    if (!order) return;
    const FlowNode node = editor_.node(index);
    Operation moved{{node.op->name}, in, node.attrs};
    if (node.Is(ops::kBiasAdd)) {
      if (node.outputs[0].dtype != DType::kFloat32) return;
      moved.op = ops::kAddV2;
      in[1] = Reshaped(editor_, index, in[1], *PerChannelShape(editor_.flow(), node));
    }
    for (size_t k = 0; k < operands; ++k) moved.inputs[k] = Untransposed(index, in[k], *order);
    if (kind != Kind::kElementwise) {
      const size_t steering = kind == Kind::kConcat ? operands : 1;
      const Tensor given = editor_.ConstantAt(in[steering])->Aligned();
      moved.inputs[steering] = editor_.AddConstant(index, Resteered(kind, given, *order));
      if (kind == Kind::kReduction && !node.attrs.Bool("keep_dims"))
        DropAxes(*order, Axes(given, static_cast<int>(order->size())));
      for (const char* dtype : {"Tidx", "Tpaddings"}) moved.attrs.Set(dtype, DType::kInt64);
    }
    const Port result = editor_.Add(index, std::move(moved));
    editor_.Fuse(index, {ops::kTranspose, {result, Constant(index, *order)}});
  }

  // Paddings or axes, for the tensor before the transpose.
  static Tensor Resteered(Kind kind, const Tensor& given, const Order& order) {
    if (kind != Kind::kPad) {
      Order axes = Axes(given, static_cast<int>(order.size()));
      for (int64_t& axis : axes) axis = order[axis];
      return Tensor::Vector(axes).Reshaped(given.shape());
    }
    const std::vector<int64_t> pads = given.ToInts();
    std::vector<int64_t> moved(pads.size());
    for (size_t i = 0; i < order.size(); ++i) std::copy_n(&pads[2 * i], 2, &moved[2 * order[i]]);
    return Tensor::Vector(moved).Reshaped(given.shape());
  }

  static void DropAxes(Order& order, const Order& axes) {
    Order kept;
    for (int64_t i = 0; i < std::ssize(order); ++i) {
      if (std::ranges::count(axes, i) == 0) kept.push_back(order[i]);
    }
    order = kept;
    for (int64_t& axis : order) axis = std::ranges::count_if(kept, [axis](int64_t other) { return other < axis; });
  }

  void Merge(int index) {
    std::optional<Order> order = OrderOf(index);
    if (!order) return;
    Port source = editor_.node(index).inputs[0];
    const std::optional<Order> before = OrderOf(source.node);
    if (before) {
      for (int64_t& axis : *order) axis = (*before)[axis];
      source = editor_.producer(source).inputs[0];
    }
    if (std::ranges::is_sorted(*order)) {
      editor_.Forward(index, source);
    } else if (before) {
      editor_.Fuse(index, {ops::kTranspose, {source, Constant(index, *order)}});
    }
  }

  void BecomeReshape(int index) {
    std::optional<Order> order = OrderOf(index);
    if (!order) return;
    const Port source = editor_.node(index).inputs[0];
    const Shape& shape = editor_.info(source).shape;
    std::erase_if(*order, [&](int64_t axis) { return shape[axis] == 1; });
    if (shape.size() > 0 && std::ranges::is_sorted(*order))
      editor_.Fuse(index, ReshapeOf(editor_, index, source, editor_.info({index, 0}).shape));
  }

  Editor& editor_;
  std::vector<bool> leads_;  // By node.
};

}  // namespace

void SinkTransposes(Editor& editor) {
  if (std::ranges::any_of(editor.flow().nodes, [](const FlowNode& node) { return node.Is(ops::kTranspose); }))
    TransposeSinker(editor).Run();
}

}  // namespace tensorctl
