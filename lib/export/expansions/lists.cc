// Neither target has lists that its runtimes take well. A TensorArray first becomes a list, and a list then one tensor:
// its items stacked, or concatenated if that is all that they are for. The two forms differ in rank.
#include <algorithm>

#include "lib/export/expansions/expansion.h"
#include "lib/export/expansions/list_uses.h"

namespace tensorctl::exporter {
namespace {

// Each stage needs the shapes that the one before has made known.
enum ListRound { kArraysToLists, kFullLists, kEmptyLists };

Expr ShapeOperand(const ExpansionCall& call, const Shape& shape) {
  const Expr unknown = call.Constant(Tensor::Scalar(-1));
  return shape.has_rank() ? IntsBeside(unknown, shape.dims()) : unknown;
}

// The flow tensor becomes the list. The handle only tells the size that it started with, in a vector if it may grow.
Exprs ExpandArray(ExpansionCall& call) {
  const Expr list = Apply("TensorListReserve", {ShapeOperand(call, call.attrs().ShapeValue("element_shape")), call[0]},
                          {{"element_dtype", call.attrs().Type("dtype")}});
  return {call.attrs().Bool("dynamic_size") ? ExpandDims(call[0], 0) : call[0], list};
}

Expr SizeOfArray(const Expr& handle) { return handle.rank() == 0 ? handle : Squeeze(handle, 0); }

const Expr& ListOfArray(const ExpansionCall& call) {
  if (call.inputs.back().dtype() != DType::kVariant) FailUnsupported("its flow is not that of its TensorArray");
  return call.inputs.back();
}

AttrMap ItemType(const ExpansionCall& call) { return {{"element_dtype", call.out().dtype}}; }

Exprs ExpandArrayWrite(ExpansionCall& call) {
  const bool grows = call[0].shape().rank() != 0;
  return {
      Apply("TensorListSetItem", {ListOfArray(call), call[1], call[2]}, {{"resize_if_index_out_of_bounds", grows}})};
}

Exprs ExpandArrayScatter(ExpansionCall& call) {
  const NodeView array = call.Producer(3);
  if (!array.Is(ops::kTensorArrayV3) || !CountsUp(call, 1))
    FailUnsupported("only unstacking into a new TensorArray can be written");
  Expr items = call[2];
  const bool is_full = (array.NumberAt(0) && array.NumberAt(0) == call.shape(2)[0]) ||
                       (call.Producer(1).Is(ops::kRange) && call.Producer(1).port(1) == array.port(0));
  if (!is_full) {
    const Extent missing = Larger(Extent(SizeOfArray(call[0])) - ExtentOf(items, 0), 0);
    items = WithShape(PadAxes(items, 0, {0, missing}), Shape{kUnknownDim} + items.shape().Slice(1));
  }
  return {Apply("TensorListFromTensor", {items, ShapeOperand(call, Shape::Unknown())})};
}

Exprs ExpandArrayGather(ExpansionCall& call) {
  const Expr shape = ShapeOperand(call, call.attrs().ShapeValue("element_shape"));
  const NodeView range = call.Producer(1);
  const bool is_whole = range.Is(ops::kRange) && CountsUp(call, 1) && range.Producer(1).Is(ops::kTensorArraySizeV3) &&
                        range.Producer(1).port(1) == call.port(2);
  if (is_whole) return {Apply("TensorListStack", {ListOfArray(call), shape}, ItemType(call))};
  return {Apply("TensorListGather", {ListOfArray(call), call[1], shape}, ItemType(call))};
}

Exprs ExpandArrayConcat(ExpansionCall& call) {
  const Expr shape = ShapeOperand(call, Shape{kUnknownDim} + call.attrs().ShapeValue("element_shape_except0"));
  return ApplyAll("TensorListConcatV2", {ListOfArray(call), shape, call.Constant(Tensor(DType::kInt64, {0}))},
                  ItemType(call));
}

// A stack can hold items of unknown shape only if nothing reads them but TensorListStack, which needs them alike.
void RequireAlike(const ListUses& uses, const Shape& item) {
  if (!item.has_rank()) FailUnsupported("the rank of its items is not known");
  if (uses.written && !item.is_known() && (uses.has_items_read || uses.is_concatenated))
    FailUnsupported("its items are read one by one, and may differ in shape; --shape may settle that");
}

Exprs ExpandFromTensor(ExpansionCall& call) {
  if (call.round < kFullLists) return {};
  const ListUses uses = FollowList(call);
  const Shape given = call.shape().Slice(1);
  const Shape item = CommonShape(given, uses.written.value_or(given));
  RequireAlike(uses, item);
  if (item != given) FailUnsupported("its items may differ in shape");
  Expr list = call[0];
  list.info = {list.dtype(), Shape{uses.grows ? kUnknownDim : call.shape()[0]} + item};
  return {list};
}

// A length that is not known starts as 0, and the first item sets it.
Exprs ExpandNewList(ExpansionCall& call) {
  if (call.round < kEmptyLists) return {};
  const ListUses uses = FollowList(call);
  const DType dtype = call.attrs().Type("element_dtype");
  const Shape stated = call.out().contents().element_shape;
  Shape item =
      uses.written && Compatible(*uses.written, stated) ? MergeShapes(*uses.written, stated, "shapes") : stated;
  const bool is_joined = uses.is_concatenated && !uses.has_items_read && !uses.is_measured && uses.writers == 1 &&
                         uses.is_written_by_steps && item.rank() > 0 && item.Slice(1).is_known() && !item.is_known();
  if (!is_joined) RequireAlike(uses, item);
  if (!uses.written && !item.is_known()) FailUnsupported("the shape of its items is not known");
  Extents shape;
  if (!is_joined) shape.push_back(call.Is(ops::kTensorListReserve) ? Extent(call[1]) : 0);
  for (const int64_t dim : item.dims()) shape.emplace_back(std::max<int64_t>(dim, 0));
  Expr list = Filled(call[0], shape, dtype, 0);
  list.info = {dtype, is_joined ? item : Shape{uses.grows ? kUnknownDim : list.shape()[0]} + item};
  return {list};
}

// A list that is still one goes on as it is.
template <Exprs (*kOnTensor)(ExpansionCall&)>
Exprs IfTensor(ExpansionCall& call) {
  if (call[0].dtype() == DType::kVariant) FailUnsupported("its list cannot be written");
  return kOnTensor(call);
}

// The list, with room for at least so many such items.
Expr Grown(const ExpansionCall& call, const Expr& item, std::optional<Extent> length) {
  const Expr& list = call[0];
  // A new one has no elements to pad, if the shape of its items is left to the first.
  if (call.Producer(0).Is(ops::kTensorListReserve, ops::kEmptyTensorList) && !list.shape().Slice(1).is_known()) {
    Extents shape = ExtentsOf(item);
    shape.insert(shape.begin(), Larger(ExtentOf(list, 0), length.value_or(0)));
    return WithShape(Filled(list, shape, list.dtype(), 0), list.shape());
  }
  Extents amounts = {0, length ? Larger(*length - ExtentOf(list, 0), 0) : 0};
  for (int axis = 0; axis < item.rank(); ++axis)
    amounts.insert(amounts.end(),
                   {0, list.shape()[axis + 1] != kUnknownDim ? 0 : ExtentOf(item, axis) - ExtentOf(list, axis + 1)});
  return WithShape(PadAxes(list, 0, amounts), list.shape());
}

Exprs SetItem(ExpansionCall& call) {
  const Expr& list = call[0];
  if (list.rank() == call[2].rank()) return {Concat({list, call[2]}, 0)};
  const Expr row = ExpandDims(call[2], 0);
  if (list.shape()[0] == 1) return {WithShape(row, list.shape())};
  const bool grows = call.attrs().Bool("resize_if_index_out_of_bounds");
  const Expr room = Grown(call, call[2], grows ? std::optional(Extent(call[1]) + 1) : std::nullopt);
  return {Apply("TensorScatterUpdate", {room, Reshape(call[1], {1, 1}), row})};
}

Exprs PushBack(ExpansionCall& call) {
  return {Concat({Grown(call, call[1], std::nullopt), ExpandDims(call[1], 0)}, 0)};
}

Exprs GatherItems(ExpansionCall& call) { return {Gather(call[0], call[1], 0)}; }

Exprs StackItems(ExpansionCall& call) { return {WithShape(call[0], call.out().shape)}; }

Exprs ConcatItems(ExpansionCall& call) {
  if (call.IsRead(1)) FailUnsupported("the lengths of its items cannot be written");
  const Contents& list = call.in(0).contents();
  const int item_rank = std::max(call.out().shape.rank(), list.written_shape.value_or(Shape::Unknown()).rank());
  if (item_rank < 0) FailUnsupported("the rank of its items is not known");
  if (call[0].rank() == item_rank) return {call[0]};
  Extents shape = ExtentsOf(call[0]);
  shape[1] = shape[0] * shape[1];
  return {Reshape(call[0], {shape.begin() + 1, shape.end()})};
}

Exprs CountItems(ExpansionCall& call) { return {ExtentOf(call[0], 0).Beside(call[0])}; }

constexpr Expansion kOps[] = {
    {"TensorArrayV3", ExpandArray},
    {"TensorArrayWriteV3", ExpandArrayWrite},
    {"TensorArrayReadV3",
     [](ExpansionCall& call) {
       return ApplyAll("TensorListGetItem", {ListOfArray(call), call[1], ShapeOperand(call, call.out().shape)},
                       ItemType(call));
     }},
    {"TensorArrayScatterV3", ExpandArrayScatter},
    {"TensorArrayGatherV3", ExpandArrayGather},
    {"TensorArrayConcatV3", ExpandArrayConcat},
    {"TensorArraySizeV3", [](ExpansionCall& call) { return ApplyAll("TensorListLength", {ListOfArray(call)}); }},

    {"TensorListFromTensor", ExpandFromTensor},
    {"TensorListReserve", ExpandNewList},
    {"EmptyTensorList", ExpandNewList},
    {"TensorListSetItem", IfTensor<SetItem>},
    {"TensorListPushBack", IfTensor<PushBack>},
    {"TensorListGetItem", IfTensor<GatherItems>},
    {"TensorListGather", IfTensor<GatherItems>},
    {"TensorListStack", IfTensor<StackItems>},
    {"TensorListConcatV2", IfTensor<ConcatItems>},
    {"TensorListLength", IfTensor<CountItems>},
};

}  // namespace

std::span<const Expansion> ListExpansions() { return kOps; }

}  // namespace tensorctl::exporter
