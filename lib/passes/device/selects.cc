// Masks become ones and zeros, so that the fusions after this can take them in.
//
//   SelectV2(Tile(mask), a, b)   =>   @Elementwise<select>(Cast(mask), a, b)
//   Cast(x > y)                  =>   @Elementwise<less>(y, x)
#include <algorithm>
#include <map>

#include "lib/ops/fused/elementwise.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

Operation Applying(FloatFunction function, std::vector<Port> arguments) {
  return {ops::kElementwise, std::move(arguments), {}, std::make_shared<ElementwiseParameters>(ProgramFor(function))};
}

std::optional<Operation> ComparisonAt(const Editor& editor, Port port) {
  if (!editor.IsSound(port.node, ops::kLess, ops::kLessEqual, ops::kGreater, ops::kGreaterEqual, ops::kEqual,
                      ops::kNotEqual))
    return std::nullopt;
  const FlowNode& node = editor.producer(port);
  const auto [x, y] = std::pair(node.inputs[0], node.inputs[1]);
  // An Equal may answer with one value for shapes that do not broadcast.
  if (editor.info(x).dtype != DType::kFloat32 || editor.info(port).shape.size() <= 1) return std::nullopt;
  if (node.Is(ops::kEqual, ops::kNotEqual))
    return Applying(node.Is(ops::kEqual) ? FloatFunction::kEqual : FloatFunction::kNotEqual, {x, y});
  return Applying(node.Is(ops::kLess, ops::kGreater) ? FloatFunction::kLess : FloatFunction::kLessEqual,
                  node.Is(ops::kLess, ops::kLessEqual) ? std::vector{x, y} : std::vector{y, x});
}

class SelectLowerer {
 public:
  explicit SelectLowerer(Editor& editor) : editor_(editor) {}

  void Lower(int index) {
    std::vector<Port> in = editor_.node(index).inputs;
    const Shape shape = editor_.info({index, 0}).shape;
    if (!std::ranges::all_of(in, [&](Port port) { return editor_.info(port).shape.size() > 0; })) return;
    // Select's vector chooses along the first axis.
    Shape mask = editor_.info(in[0]).shape;
    if (editor_.node(index).Is(ops::kSelect) && mask.rank() == 1 && mask.rank() < shape.rank())
      mask = mask + Shape(std::vector<int64_t>(shape.rank() - 1, 1));
    in[0] = Reshaped(editor_, index, in[0], mask);
    for (int k = 2; k >= 0; --k) {
      const Shape others =
          BroadcastShapes(editor_.info(in[k == 1 ? 2 : 1]).shape, editor_.info(in[k == 0 ? 2 : 0]).shape);
      for (std::optional<Port> narrow; others == shape && (narrow = Unbroadcast(index, in[k]));) in[k] = *narrow;
    }
    if (editor_.IsSound(in[0].node, ops::kLogicalNot)) in = {editor_.producer(in[0]).inputs[0], in[2], in[1]};
    in[0] = AsNumbers(index, in[0]);
    editor_.Fuse(index, Applying(FloatFunction::kSelect, std::move(in)));
  }

 private:
  bool IsAllTrue(Port port) const {
    if (editor_.IsSound(port.node, ops::kOnesLike)) return true;
    const Tensor* value =
        editor_.ConstantAt(editor_.IsSound(port.node, ops::kFill) ? editor_.producer(port).inputs[1] : port);
    return value != nullptr && std::ranges::count(value->values<uint8_t>(), 0) == 0;
  }

  // A smaller tensor that broadcasts to this one.
  std::optional<Port> Unbroadcast(int beside, Port port) {
    if (!editor_.IsSound(port.node)) return std::nullopt;
    const FlowNode& node = editor_.producer(port);
    if (!std::ranges::all_of(node.inputs, [&](Port input) { return editor_.info(input).shape.is_known(); }))
      return std::nullopt;
    if (node.Is(ops::kBroadcastTo) && editor_.ConstantAt(node.inputs[1]) != nullptr) return node.inputs[0];
    if (node.Is(ops::kFill)) return node.inputs[1];
    if (node.Is(ops::kZerosLike)) return editor_.AddConstant(beside, Tensor::Zeros(editor_.info(port).dtype, {}));
    for (int k = 0; k < 2 && node.Is(ops::kLogicalAnd); ++k) {
      if (IsAllTrue(node.inputs[k])) return node.inputs[1 - k];
    }
    const auto repeats = [](int64_t from, int64_t to) { return from == to || from == 1; };
    if (node.Is(ops::kTile) &&
        std::ranges::equal(editor_.info(node.inputs[0]).shape.dims(), editor_.info(port).shape.dims(), repeats))
      return node.inputs[0];
    return std::nullopt;
  }

  Port AsNumbers(int beside, Port mask) {
    if (const auto found = numbers_.find(mask); found != numbers_.end()) return found->second;
    const Operation cast{ops::kCast, {mask}, {{"DstT", DType::kFloat32}}};
    const Port numbers = editor_.Add(beside, ComparisonAt(editor_, mask).value_or(cast));
    if (editor_.node(beside).control_inputs.empty()) numbers_[mask] = numbers;

    return numbers;
  }

  Editor& editor_;
  std::map<Port, Port> numbers_;  // By mask.
};

}  // namespace

void LowerSelects(Editor& editor) {
  SelectLowerer lowerer(editor);
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!editor.IsSound(i, ops::kSelect, ops::kSelectV2, ops::kCast) || editor.info({i, 0}).dtype != DType::kFloat32)
      continue;
    if (!editor.node(i).Is(ops::kCast)) {
      lowerer.Lower(i);
    } else if (std::optional<Operation> comparison = ComparisonAt(editor, editor.node(i).inputs[0])) {
      editor.Fuse(i, std::move(*comparison));
    }
  }
}

}  // namespace tensorctl
