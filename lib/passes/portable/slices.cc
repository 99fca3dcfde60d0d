// A generation loop appends a token to its cache for attention, and then cuts the cache out again to update it. Without
// that copy the update is made in place.
//
//   Slice(ConcatV2(a, b)) that is just a   =>   a
//   Slice(Pack(x, y))                      =>   Pack(Slice(x), Slice(y)), if those are such
//   Pack(Unpack(x))                        =>   x
#include <algorithm>

#include "lib/passes/views.h"

namespace tensorctl {
namespace {

// Some neighbouring positions along one axis, and all along the others.
struct AxisRange {
  int axis;
  int64_t first;
  int64_t length;
};

std::optional<AxisRange> RangeOfSlice(const Editor& editor, int index) {
  const std::optional<Placement> placement = PlacementInInput(editor, {index, 0});
  if (!placement) return std::nullopt;
  const Shape& whole = editor.info(placement->source).shape;
  const Shape& part = editor.info({index, 0}).shape;
  if (whole.rank() != part.rank() || whole == part) return std::nullopt;
  const auto axis = static_cast<int>(std::ranges::mismatch(whole.dims(), part.dims()).in1 - whole.dims().begin());
  const int64_t inner = whole.size(axis + 1, whole.rank());
  StridedView range;
  range.Append({whole.size(0, axis), whole[axis] * inner}).Append({part[axis] * inner, 1});
  if (range.axes != placement->view.axes || part.Slice(axis + 1) != whole.Slice(axis + 1)) return std::nullopt;
  return {{axis, placement->view.offset / inner, part[axis]}};
}

// The piece of a ConcatV2 that is just that range.
std::optional<Port> PieceAt(const Editor& editor, Port joined, AxisRange range) {
  if (!editor.IsSound(joined.node, ops::kConcatV2)) return std::nullopt;
  const std::vector<Port>& inputs = editor.producer(joined).inputs;
  const Tensor* axis = editor.ConstantAt(inputs.back());
  if (axis == nullptr || NormalizeAxis(axis->Aligned().ToInt(), editor.info(joined).shape.rank()) != range.axis)
    return std::nullopt;
  std::optional<Port> found;
  for (const Port piece : std::span(inputs).first(inputs.size() - 1)) {
    const Shape& shape = editor.info(piece).shape;
    if (!shape.is_known()) return std::nullopt;
    if (range.first == 0 && range.length == shape[range.axis]) found = piece;
    range.first -= shape[range.axis];
  }
  return found;
}

bool AreAllOfUnpack(const Editor& editor, const std::vector<Port>& ports, int axis) {
  const FlowNode& unpack = editor.producer(ports[0]);
  if (!editor.IsSound(ports[0].node, ops::kUnpack) || unpack.outputs.size() != ports.size()) return false;
  for (int k = 0; k < std::ssize(ports); ++k) {
    if (ports[k] != Port{ports[0].node, k}) return false;
  }
  const Shape& shape = editor.info(unpack.inputs[0]).shape;
  return shape.is_known() && NormalizeAxis(unpack.attrs.Int("axis"), shape.rank()) == axis;
}

void CutEarlier(Editor& editor, int index, AxisRange range) {
  const Port whole = editor.node(index).inputs[0];
  if (const std::optional<Port> piece = PieceAt(editor, whole, range)) return editor.Forward(index, *piece);
  if (!editor.IsSound(whole.node, ops::kPack)) return;
  const int axis = NormalizeAxis(editor.producer(whole).attrs.Int("axis"), editor.info(whole).shape.rank());
  if (axis == range.axis) return;
  if (axis < range.axis) --range.axis;
  std::vector<Port> pieces;
  for (const Port port : editor.producer(whole).inputs) {
    const std::optional<Port> piece = editor.info(port).shape.is_known() ? PieceAt(editor, port, range) : std::nullopt;
    if (!piece) return;
    pieces.push_back(*piece);
  }
  if (AreAllOfUnpack(editor, pieces, axis)) return editor.Forward(index, editor.producer(pieces[0]).inputs[0]);
  editor.Fuse(index, {ops::kPack, std::move(pieces), {{"axis", int64_t{axis}}}});
}

}  // namespace

void CancelSlices(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!editor.IsSound(i, ops::kSlice, ops::kStridedSlice) ||
        !editor.IsSound(editor.node(i).inputs[0].node, ops::kConcatV2, ops::kPack))
      continue;
    if (const std::optional<AxisRange> range = RangeOfSlice(editor, i)) CutEarlier(editor, i, *range);
  }
}

}  // namespace tensorctl
