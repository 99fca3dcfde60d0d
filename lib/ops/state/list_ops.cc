// The TensorList ops.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"
#include "lib/ops/state/elements.h"
#include "lib/ops/state/tensor_list.h"

namespace tensorctl {
namespace {

// Makes input 0 the output, copied if it is shared, and gives it for changing.
TensorList& ForwardList(RunContext& r) {
  Tensor handle = r.Take(0);
  const TensorList& given = ListOf(handle);
  if (!handle.unique() || handle.scalar<Handle>().use_count() > 1) handle = HandleOf(given);
  auto& list = static_cast<TensorList&>(*handle.scalar<Handle>());
  r.set_output(0, std::move(handle));
  return list;
}

void Store(TensorList& list, int64_t index, const Tensor& item) {
  Require(item.dtype() == list.dtype, "the list holds {}, not {}", list.dtype, item.dtype());
  Require(Compatible(item.shape(), list.element_shape), "an item has shape {}, but the list's elements have {}",
          item.shape(), list.element_shape);
  Require(index >= 0, "index {} is negative", index);
  if (index >= std::ssize(list.elements)) list.elements.resize(index + 1);
  list.elements[index] = item.Owned();
}

void Push(TensorList& list, const Tensor& item) {
  Require(list.capacity < 0 || std::ssize(list.elements) < list.capacity, "the list is full at {} elements",
          list.capacity);
  Store(list, std::ssize(list.elements), item);
}

void RequireElement(const TensorList& list, int64_t index) {
  Require(index >= 0 && index < std::ssize(list.elements), "index {} is out of range for a list of {} elements", index,
          list.elements.size());
}

// An element_shape input has -1 for an unknown dimension, and is the scalar -1 for an unknown rank.
Shape GivenShape(const TensorInfo& info) {
  const std::optional<PartialInts> elements = info.KnownElements();
  Require(info.shape.rank() <= 1, "element_shape has shape {}, but must be a vector or -1", info.shape);
  if (!elements) return Shape::Unknown();
  Shape shape;
  for (const std::optional<int64_t>& element : *elements) {
    const int64_t dim = element.value_or(kUnknownDim);
    Require(dim == kUnknownDim || (dim >= 0 && info.shape.rank() == 1), "element_shape cannot be or hold {}", dim);
    shape.Append(dim);
  }
  return info.shape.rank() == 0 ? Shape::Unknown() : shape;
}

Shape GivenShape(const Tensor& tensor) { return GivenShape(TensorInfo::OfValue(tensor)); }

Shape Both(const Shape& a, const Shape& b) { return MergeShapes(a, b, "the element shapes"); }

Tensor ReadElement(const TensorList& list, int64_t index, const Tensor& element_shape) {
  RequireElement(list, index);
  if (list.elements[index]) return list.elements[index];
  const Shape shape = Both(list.element_shape, GivenShape(element_shape));
  return Tensor::Zeros(list.dtype, shape.is_known() ? shape : SettleElementShape(shape, list.elements));
}

Shape PresentShape(const NodeContext& c) { return c.input(0).contents().item.shape; }
Shape BindingShape(const NodeContext& c) { return c.input(0).contents().element_shape; }

// `present` is the shape of the elements that the list has now.
void SetList(InferContext& c, Contents list, const Shape& present) {
  const DType* given = c.attrs().FindAs<DType>("element_dtype");
  list.item = {given != nullptr ? *given : c.input(0).contents().item.dtype, present};
  c.set_shape(0, {});
  c.output(0).set_contents(std::move(list));
}

void SetList(InferContext& c, const Shape& binding, const Shape& present) {
  SetList(c, Contents{.element_shape = binding}, present);
}

// The list is input 0 with items of that shape added.
void SetChangedList(InferContext& c, const Shape& item) {
  Contents list = c.input(0).contents();
  const Shape added = Both(list.element_shape, item);
  const bool* grows = c.attrs().FindAs<bool>("resize_if_index_out_of_bounds");
  if (grows == nullptr || *grows) list.length = kUnknownDim;
  list.written_shape = CommonShape(list.written_shape.value_or(added), added);
  SetList(c, std::move(list), CommonShape(PresentShape(c), added));
}

void InferReserve(InferContext& c) {
  const Shape shape = GivenShape(c.input(0));
  Contents list{.element_shape = shape};
  if (const Tensor& count = c.input(1).value; count && count.size() == 1 && count.ToInt() >= 0)
    list.length = count.ToInt();
  if (c.input(0).value) list.written_shape.reset();
  SetList(c, std::move(list), shape);
}

template <int kShapeInput>
void InferNew(InferContext& c) {
  const Shape shape = GivenShape(c.input(kShapeInput));
  SetList(c, shape, shape);
}

TensorList NewList(DType dtype, const Tensor& element_shape) {
  TensorList list;
  list.dtype = dtype;
  list.element_shape = GivenShape(element_shape);
  return list;
}

int64_t Count(const Tensor& count) {
  Require(count.ToInt() >= 0, "a list cannot have {} elements", count.ToInt());
  return count.ToInt();
}

Kernel NewCpu(const PrepareContext& c) {
  return [dtype = c.attrs().Type("element_dtype"), reserves = c.op().name == "TensorListReserve"](RunContext& r) {
    TensorList list = NewList(dtype, r.input(0));
    if (reserves) list.elements.resize(Count(r.input(1)));
    if (!reserves) list.capacity = r.input(1).ToInt();
    r.set_output(0, HandleOf(std::move(list)));
  };
}

void InferFromTensor(InferContext& c) {
  const Shape binding = GivenShape(c.input(1));
  SetList(c, binding, Both(binding, c.ShapeOfRankBetween(0, 1).Slice(1)));
}

// TensorListFromTensor, or with lengths TensorListSplit.
Kernel FromTensorCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    TensorList list = NewList(r.input(0).dtype(), r.input(1));
    for (const Tensor& item : r.num_inputs() > 2 ? SplitElements(r.input(0), r.input(2)) : UnstackElements(r.input(0)))
      Push(list, item);
    r.set_output(0, HandleOf(std::move(list)));
  };
}

void Scatter(TensorList& list, const Tensor& tensor, const Tensor& indices) {
  const std::vector<Tensor> items = UnstackElements(tensor);
  Require(indices.shape() == Shape{tensor.dim(0)}, "indices has shape {}, but the tensor has {} rows", indices.shape(),
          tensor.dim(0));
  for (size_t i = 0; i < items.size(); ++i) Store(list, indices.data<int32_t>()[i], items[i]);
}

Kernel ScatterCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    TensorList list = NewList(r.input(0).dtype(), r.input(2));
    if (r.num_inputs() > 3 && r.input(3).ToInt() != -1) {
      list.elements.resize(Count(r.input(3)));
      CheckedIndices(r.input(1), std::ssize(list.elements));
    }
    Scatter(list, r.input(0), r.input(1));
    r.set_output(0, HandleOf(std::move(list)));
  };
}

void InferScatterInto(InferContext& c) { SetChangedList(c, c.ShapeOfRankBetween(1, 1).Slice(1)); }

Kernel ScatterIntoCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { Scatter(ForwardList(r), r.input(1), r.input(2)); };
}

void InferStore(InferContext& c) { SetChangedList(c, c.shape(c.num_inputs() - 1)); }

Kernel PushBackCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { Push(ForwardList(r), r.input(1)); };
}

Kernel SetItemCpu(const PrepareContext& c) {
  return [grows = c.attrs().Bool("resize_if_index_out_of_bounds")](RunContext& r) {
    TensorList& list = ForwardList(r);
    if (!grows) RequireElement(list, r.input(1).ToInt());
    Store(list, r.input(1).ToInt(), r.input(2));
  };
}

void InferResize(InferContext& c) { SetList(c, BindingShape(c), BindingShape(c)); }

Kernel ResizeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { ForwardList(r).elements.resize(Count(r.input(1))); };
}

// The last input of an op that reads elements is its own element_shape.
Shape ReadShape(const NodeContext& c) { return Both(PresentShape(c), GivenShape(c.input(c.num_inputs() - 1))); }

void InferPopBack(InferContext& c) {
  SetList(c, BindingShape(c), PresentShape(c));
  c.set_shape(1, ReadShape(c));
}

Kernel PopBackCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    TensorList& list = ForwardList(r);
    Require(!list.elements.empty(), "cannot pop from an empty list");
    r.set_output(1, ReadElement(list, std::ssize(list.elements) - 1, r.input(1)));
    list.elements.pop_back();
  };
}

void InferGetItem(InferContext& c) { c.set_shape(0, ReadShape(c)); }

Kernel GetItemCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, ReadElement(ListOf(r.input(0)), r.input(1).ToInt(), r.input(2))); };
}

void Stack(RunContext& r, const TensorList& list, std::span<const Tensor> elements) {
  const Shape shape = SettleElementShape(Both(list.element_shape, GivenShape(r.input(r.num_inputs() - 1))), elements);
  StackElements(elements, r.Allocate(0, Shape{std::ssize(elements)} + shape));
}

void InferStack(InferContext& c) {
  const Contents& list = c.input(0).contents();
  Shape element = ReadShape(c);
  // What the element shapes leave open, only a written item can settle: without one the run fails.
  if (!element.is_known() && c.input(1).value && list.written_shape) element = Both(element, *list.written_shape);
  const int64_t stated = c.attrs().Int("num_elements");
  c.set_shape(0, Shape{stated == kUnknownDim ? list.length : stated} + element);
}

Kernel StackCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype](RunContext& r) {
    const TensorList& list = ListOf(r.input(0), dtype);
    Stack(r, list, list.elements);
  };
}

void InferGather(InferContext& c) { c.set_shape(0, Shape{c.shape(1).size()} + ReadShape(c)); }

Kernel GatherCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype](RunContext& r) {
    const TensorList& list = ListOf(r.input(0), dtype);
    std::vector<Tensor> elements;
    for (int64_t index : CheckedIndices(r.input(1), std::ssize(list.elements)))
      elements.push_back(list.elements[index]);
    Stack(r, list, elements);
  };
}

Shape WithoutFirstAxis(const Shape& shape) {
  Require(shape.rank() != 0, "the elements are scalars, which cannot be concatenated");
  return shape.Slice(1);
}

void InferConcat(InferContext& c) {
  const Shape given = c.num_inputs() > 1 ? GivenShape(c.input(1)) : c.attrs().ShapeValue("element_shape");
  c.set_shape(0, Shape{kUnknownDim} + Both(WithoutFirstAxis(PresentShape(c)), WithoutFirstAxis(given)));
  c.set_shape(1, {kUnknownDim});
}

Kernel ConcatCpu(const PrepareContext& c) {
  const Shape attribute = c.num_inputs() > 1 ? Shape() : c.attrs().ShapeValue("element_shape");
  return [dtype = c.output(0).dtype, attribute](RunContext& r) {
    const TensorList& list = ListOf(r.input(0), dtype);
    const Shape given = r.num_inputs() > 1 ? GivenShape(r.input(1)) : attribute;
    const Shape tail = Both(WithoutFirstAxis(list.element_shape), WithoutFirstAxis(given));
    std::vector<int64_t> lengths = r.num_inputs() > 2 ? r.input(2).ToInts() : std::vector<int64_t>();
    // An element that is not set has the length that all are known to have, if there is one.
    int64_t common = list.element_shape[0] != kUnknownDim ? list.element_shape[0] : given[0];
    if (common == kUnknownDim && lengths.empty()) {
      std::optional<Shape> seen;
      for (const Tensor& element : list.elements) {
        if (element && element.rank() > 0) seen = CommonShape(seen.value_or(element.shape()), element.shape());
      }
      common = seen.value_or(Shape::Unknown())[0];
    }
    if (common != kUnknownDim) lengths.assign(list.elements.size(), common);
    const Concatenation joined = ConcatElements(list.elements, dtype, tail, std::move(lengths));
    r.set_output(0, joined.values);
    r.set_output(1, joined.lengths);
  };
}

Kernel LengthCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    *r.output(0).mutable_data<int32_t>() = static_cast<int32_t>(ListOf(r.input(0)).elements.size());
  };
}

void InferElementShape(InferContext& c) {
  if (BindingShape(c).has_rank()) c.set_shape(0, {BindingShape(c).rank()});
}

Kernel ElementShapeCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype](RunContext& r) {
    const Shape& shape = ListOf(r.input(0)).element_shape;
    r.set_output(0, Cast(shape.has_rank() ? Tensor::Vector(shape.dims()) : Tensor::Scalar(-1), dtype));
  };
}

// The last two work on tensors of lists.
const TensorList& ListAt(const Tensor& lists, int64_t i) { return ListOf(lists.Part(i, {})); }

void InferPushBackBatch(InferContext& c) {
  c.set_shape(0,
              {MergeDims(c.ShapeOfRank(0, 1)[0], c.ShapeOfRankBetween(1, 1)[0], "the numbers of lists and of items")});
}

Kernel PushBackBatchCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<Tensor> items = UnstackElements(r.input(1));
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      auto list = std::make_shared<TensorList>(ListAt(r.input(0), i));
      Push(*list, items[i]);
      r.output(0).mutable_data<Handle>()[i] = list;
    }
  };
}

void InferConcatLists(InferContext& c) { c.set_shape(0, c.MergedShape(0, 2)); }

Kernel ConcatListsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    for (int64_t i = 0; i < r.input(0).size(); ++i) {
      auto list = std::make_shared<TensorList>(ListAt(r.input(0), i));
      const TensorList& rest = ListOf(r.input(1).Part(i, {}), list->dtype);
      Require(list->element_shape == rest.element_shape, "the lists' element shapes differ: {} and {}",
              list->element_shape, rest.element_shape);
      list->elements.insert(list->elements.end(), rest.elements.begin(), rest.elements.end());
      r.output(0).mutable_data<Handle>()[i] = list;
    }
  };
}

constexpr OpDef kOps[] = {
    {"EmptyTensorList", "element_shape: shape_type; max_num_elements: int32", "handle: variant",
     "element_dtype: type; shape_type: {index}", InferNew<0>, NewCpu, kAnyShape},
    {"TensorListReserve", "element_shape: shape_type; num_elements: int32", "handle: variant",
     "element_dtype: type; shape_type: {index}", InferReserve, NewCpu, kAnyShape},
    {"TensorListFromTensor", "tensor: element_dtype; element_shape: shape_type", "output_handle: variant",
     "element_dtype: type; shape_type: {index}", InferFromTensor, FromTensorCpu, kAnyShape},
    {"TensorListSplit", "tensor: element_dtype; element_shape: shape_type; lengths: int64", "output_handle: variant",
     "element_dtype: type; shape_type: {index}", InferNew<1>, FromTensorCpu, kAnyShape},
    {"TensorListScatter", "tensor: element_dtype; indices: int32; element_shape: shape_type", "output_handle: variant",
     "element_dtype: type; shape_type: {index}", InferNew<2>, ScatterCpu, kAnyShape},
    {"TensorListScatterV2", "tensor: element_dtype; indices: int32; element_shape: shape_type; num_elements: int32",
     "output_handle: variant", "element_dtype: type; shape_type: {index}", InferNew<2>, ScatterCpu, kAnyShape},
    {"TensorListScatterIntoExistingList", "input_handle: variant; tensor: element_dtype; indices: int32",
     "output_handle: variant", "element_dtype: type", InferScatterInto, ScatterIntoCpu, kAnyShape},
    {"TensorListPushBack", "input_handle: variant; tensor: element_dtype", "output_handle: variant",
     "element_dtype: type", InferStore, PushBackCpu, kAnyShape},
    {"TensorListSetItem", "input_handle: variant; index: int32; item: element_dtype", "output_handle: variant",
     "element_dtype: type; resize_if_index_out_of_bounds: bool = false", InferStore, SetItemCpu, kAnyShape},
    {"TensorListResize", "input_handle: variant; size: int32", "output_handle: variant", "", InferResize, ResizeCpu,
     kAnyShape},
    {"TensorListPopBack", "input_handle: variant; element_shape: int32",
     "output_handle: variant; tensor: element_dtype", "element_dtype: type", InferPopBack, PopBackCpu, kAnyShape},
    {"TensorListGetItem", "input_handle: variant; index: int32; element_shape: Tshape", "item: element_dtype",
     "element_dtype: type; Tshape: {index} = int32", InferGetItem, GetItemCpu, kAnyShape},
    {"TensorListStack", "input_handle: variant; element_shape: int32", "tensor: element_dtype",
     "element_dtype: type; num_elements: int = -1", InferStack, StackCpu, kAnyShape},
    {"TensorListGather", "input_handle: variant; indices: int32; element_shape: int32", "values: element_dtype",
     "element_dtype: type", InferGather, GatherCpu, kAnyShape},
    {"TensorListConcat", "input_handle: variant", "tensor: element_dtype; lengths: int64",
     "element_dtype: type; element_shape: shape = unknown", InferConcat, ConcatCpu, kAnyShape},
    {"TensorListConcatV2", "input_handle: variant; element_shape: shape_type; leading_dims: int64",
     "tensor: element_dtype; lengths: int64", "element_dtype: type; shape_type: {index}", InferConcat, ConcatCpu,
     kAnyShape},
    {"TensorListLength", "input_handle: variant", "length: int32", "", InferScalars, LengthCpu, kAnyShape},
    {"TensorListElementShape", "input_handle: variant", "element_shape: shape_type", "shape_type: {index}",
     InferElementShape, ElementShapeCpu, kAnyShape},
    {"TensorListPushBackBatch", "input_handles: variant; tensor: element_dtype", "output_handles: variant",
     "element_dtype: type", InferPushBackBatch, PushBackBatchCpu},
    {"TensorListConcatLists", "input_a: variant; input_b: variant", "output: variant", "element_dtype: type",
     InferConcatLists, ConcatListsCpu},
};

}  // namespace

std::span<const OpDef> TensorListOps() { return kOps; }

}  // namespace tensorctl
