// Slice, StridedSlice, its gradient, and assignment to a strided slice.
#include "lib/ops/array/copying.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/state/variable.h"

namespace tensorctl {
namespace {

// The elements that a slice selects. `layout` means something only once `shape` is known and `is_placed`.
struct Selection {
  Shape shape;
  Layout layout;
  bool is_placed = true;
};

// The inputs after the first that say what to select: begin and size, or begin, end and strides.
using Bounds = std::array<PartialInts, 3>;

Selection SelectBox(const Shape& input, const Bounds& bounds) {
  const auto& [begins, sizes, unused] = bounds;
  Require(std::ssize(begins) == input.rank(), "begin and size have {} elements, but input has shape {}", begins.size(),
          input);
  Selection selection{{}, input.is_known() ? Layout::Dense(input) : Layout::Repeated(input.rank())};
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t dim = input[axis];
    const int64_t begin = begins[axis].value_or(0);
    const int64_t size = sizes[axis].value_or(-1);
    Require(begin >= 0 && size >= -1 && (dim == kUnknownDim || (begin <= dim && size <= dim - begin)),
            "begin {} and size {} do not fit axis {} of {}", begin, size, axis, input);
    const bool reaches_end = sizes[axis] == -1 && begins[axis] && dim != kUnknownDim;
    selection.shape.Append(reaches_end ? dim - begin : size);
    selection.layout.offset += begin * selection.layout.strides[axis];
    selection.is_placed = selection.is_placed && begins[axis];
  }
  return selection;
}

struct Masks {
  explicit Masks(const AttrMap& attrs)
      : begin(attrs.Int("begin_mask")),
        end(attrs.Int("end_mask")),
        ellipsis(attrs.Int("ellipsis_mask")),
        new_axis(attrs.Int("new_axis_mask")),
        shrink(attrs.Int("shrink_axis_mask")) {
    Require((ellipsis & (ellipsis - 1)) == 0, "ellipsis_mask {} has more than one ellipsis", ellipsis);
  }

  uint64_t begin, end, ellipsis, new_axis, shrink;
};

bool HasBit(uint64_t mask, int i) { return i < 64 && (mask >> i & 1) != 0; }

// Python's slice.indices(): the first index and the number of elements.
std::pair<int64_t, int64_t> ResolveRange(int64_t dim, std::optional<int64_t> begin, std::optional<int64_t> end,
                                         int64_t step) {
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + dim;
  const auto clamp = [&](int64_t index) { return std::clamp(index < 0 ? index + dim : index, low, high); };
  const int64_t first = begin ? clamp(*begin) : step > 0 ? low : high;
  const int64_t span = (end ? clamp(*end) : step > 0 ? high : low) - first;
  if (span == 0 || (span > 0) != (step > 0)) return {0, 0};
  return {first, span / step + (span % step != 0 ? 1 : 0)};
}

Selection SelectStrided(const Shape& input, const Bounds& bounds, const Masks& masks) {
  const auto& [begins, ends, steps] = bounds;
  const int count = static_cast<int>(begins.size());
  const std::vector<int64_t> strides = input.is_known() ? StridesOf(input) : std::vector<int64_t>(input.rank());
  int indexed = 0;
  for (int i = 0; i < count; ++i) indexed += HasBit(masks.ellipsis | masks.new_axis, i) ? 0 : 1;
  Require(indexed <= input.rank(), "the slice indexes {} axes, but input has shape {}", indexed, input);
  Selection selection;
  const auto append = [&](int64_t dim, int64_t stride) {
    selection.shape.Append(dim);
    selection.layout.strides.push_back(stride);
  };
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    if (HasBit(masks.ellipsis, i)) {
      for (const int end = axis + input.rank() - indexed; axis < end; ++axis) append(input[axis], strides[axis]);
      continue;
    }
    if (HasBit(masks.new_axis, i)) {
      append(1, 0);
      continue;
    }
    const int64_t dim = input[axis];
    const int64_t stride = strides[axis++];
    const int64_t step = steps[i].value_or(1);
    Require(step != 0, "strides[{}] is 0", i);
    const bool open_begin = HasBit(masks.begin, i);
    const bool open_end = HasBit(masks.end, i);
    if (HasBit(masks.shrink, i)) {
      Require(step > 0, "strides[{}] is {}, but a single index needs a positive stride", i, step);
      selection.is_placed = selection.is_placed && begins[i];
      if (!begins[i] || dim == kUnknownDim) continue;
      const int64_t index = begins[i].value_or(0);
      Require(-dim <= index && index < dim, "index {} is out of range for axis {} of {}", index, axis - 1, input);
      selection.layout.offset += (index < 0 ? index + dim : index) * stride;
    } else if (dim == kUnknownDim || !steps[i] || (!open_begin && !begins[i]) || (!open_end && !ends[i])) {
      append(kUnknownDim, 0);
    } else {
      const auto [first, length] =
          ResolveRange(dim, open_begin ? std::nullopt : begins[i], open_end ? std::nullopt : ends[i], step);
      selection.layout.offset += first * stride;
      append(length, step * stride);
    }
  }
  for (; axis < input.rank(); ++axis) append(input[axis], strides[axis]);
  return selection;
}

// Either kind of slice. It can select while running, so x[i] in a loop is not prepared anew for each i.
class Slicer {
 public:
  explicit Slicer(const NodeContext& c) {
    if (c.op().name != "Slice") masks_.emplace(c.attrs());
  }

  int num_bounds() const { return masks_ ? 3 : 2; }

  Selection Select(const Shape& input, const Bounds& bounds) const {
    return masks_ ? SelectStrided(input, bounds, *masks_) : SelectBox(input, bounds);
  }

  Selection Select(const Shape& input, const RunContext& r) const {
    Bounds bounds;
    for (int i = 0; i < num_bounds(); ++i) {
      const std::vector<int64_t> values = r.input(1 + i).ToInts();
      bounds[i].assign(values.begin(), values.end());
    }
    return Select(input, bounds);
  }

  // From what holds for every run.
  Selection Select(const Shape& input, const NodeContext& c, int64_t count) const {
    Bounds bounds;
    for (int i = 0; i < num_bounds(); ++i) bounds[i] = c.input(1 + i).KnownElements().value_or(PartialInts(count));
    return Select(input, bounds);
  }

 private:
  std::optional<Masks> masks_;
};

// The length that the bounds share.
int64_t CountBounds(const InferContext& c, const Slicer& slicer) {
  for (int i = 1; i <= slicer.num_bounds(); ++i) c.ShapeOfRank(i, 1);
  const int64_t count = c.MergedShape(1, slicer.num_bounds())[0];
  Require(count <= 2 * kMaxRank, "begin has {} elements, more than any tensor has axes", count);
  return count;
}

void InferSlice(InferContext& c) {
  const Slicer slicer(c);
  const bool is_box = slicer.num_bounds() == 2;
  int64_t count = CountBounds(c, slicer);
  if (is_box && count == kUnknownDim) count = c.shape(0).rank();
  if (count == kUnknownDim || (!is_box && !c.shape(0).has_rank())) return;
  const Shape input = c.shape(0).has_rank() ? c.shape(0) : Shape::OfRank(count);
  Selection selection = slicer.Select(input, c, count);
  if (!selection.shape.is_known()) {
    Bounds bounds;
    for (int i = 0; i < slicer.num_bounds(); ++i) bounds[i] = c.Elements(1 + i).value_or(PartialInts(count));
    return c.set_shape(0, slicer.Select(input, bounds).shape);
  }
  c.set_shape(0, selection.shape);
  const PartialInts& elements = c.input(0).elements;
  if (elements.empty() || !selection.is_placed) return;
  for (int64_t i = 0; i < selection.shape.size(); ++i) {
    int64_t source = selection.layout.offset;
    for (int64_t axis = selection.shape.rank() - 1, rest = i; rest > 0; rest /= selection.shape[axis--]) {
      source += rest % selection.shape[axis] * selection.layout.strides[axis];
    }
    c.output(0).elements.push_back(elements[source]);
  }
  if (selection.shape.size() == 0) c.output(0).value = Tensor(c.dtype(0), selection.shape);
}

StridedCopy PlanRead(const Selection& selection) {
  return {selection.shape, selection.layout, Layout::Dense(selection.shape)};
}

Kernel SliceCpu(const PrepareContext& c) {
  const Slicer slicer(c);
  const Selection selection = slicer.Select(c.shape(0), c, c.shape(1)[0]);
  if (selection.is_placed && selection.shape.is_known()) return CopyKernel(PlanRead(selection));
  return [slicer](RunContext& r) { PlanRead(slicer.Select(r.input(0).shape(), r)).Run(r.input(0), r.output(0)); };
}

void AssignSlice(const Slicer& slicer, const RunContext& r, Tensor& target) {
  const Tensor& value = r.input(4);
  Require(value.dtype() == target.dtype(), "value is {}, but the variable is {}", value.dtype(), target.dtype());
  const Selection selection = slicer.Select(target.shape(), r);
  Shape shape = value.shape();
  while (shape.rank() > selection.shape.rank() && shape[0] == 1) shape.Erase(0);
  Require(BroadcastShapes(shape, selection.shape) == selection.shape, "value has shape {}, but the slice has {}",
          value.shape(), selection.shape);
  StridedCopy(selection.shape, Layout::Broadcast(shape, selection.shape.rank()), selection.layout).Run(value, target);
}

void InferSliceAssign(InferContext& c) {
  CountBounds(c, Slicer(c));
  if (c.num_outputs() == 0) return;
  c.set_shape(0, c.shape(0));
  c.output(0).held = c.input(0).held;
}

Kernel SliceUpdateCpu(const PrepareContext& c) {
  return [slicer = Slicer(c)](RunContext& r) {
    CopyElements(r.input(0), 0, r.output(0), 0, r.input(0).size());
    AssignSlice(slicer, r, r.output(0));
  };
}

Kernel SliceAssignCpu(const PrepareContext& c) {
  return [slicer = Slicer(c)](RunContext& r) {
    ObjectOf<Variable>(r.input(0), "a variable").Update([&](Tensor& value) { AssignSlice(slicer, r, value); });
    if (r.num_outputs() > 0) r.set_output(0, r.input(0));
  };
}

void InferSliceGradient(InferContext& c) {
  c.ShapeOfRank(0, 1);
  CountBounds(c, Slicer(c));
  c.set_shape(0, c.ShapeFromValue(0));
}

Kernel SliceGradientCpu(const PrepareContext& c) {
  return [slicer = Slicer(c)](RunContext& r) {
    const Tensor& gradient = r.input(4);
    const Selection selection = slicer.Select(r.output(0).shape(), r);
    Require(gradient.shape() == selection.shape, "dy has shape {}, but the slice has {}", gradient.shape(),
            selection.shape);
    ClearElements(r.output(0));
    StridedCopy(selection.shape, Layout::Dense(selection.shape), selection.layout).Run(gradient, r.output(0));
  };
}

constexpr std::string_view kAssignAttrs =
    "T: type; Index: {index}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; new_axis_mask: int = 0; "
    "shrink_axis_mask: int = 0";

constexpr OpDef kOps[] = {
    {"Slice", "input: T; begin: Index; size: Index", "output: T", "T: type; Index: {index}", InferSlice, SliceCpu},
    {"StridedSlice", "input: T; begin: Index; end: Index; strides: Index", "output: T",
     "T: type; Index: {index, int16}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; new_axis_mask: "
     "int = 0; shrink_axis_mask: int = 0",
     InferSlice, SliceCpu},
    {"StridedSliceGrad", "shape: Index; begin: Index; end: Index; strides: Index; dy: T", "output: T", kAssignAttrs,
     InferSliceGradient, SliceGradientCpu},
    {"TensorStridedSliceUpdate", "input: T; begin: Index; end: Index; strides: Index; value: T", "output: T",
     kAssignAttrs, InferSliceAssign, SliceUpdateCpu},
    {"StridedSliceAssign", "ref: Ref(T); begin: Index; end: Index; strides: Index; value: T", "output_ref: Ref(T)",
     kAssignAttrs, InferSliceAssign, SliceAssignCpu, kWritesState},
    {"ResourceStridedSliceAssign", "ref: resource; begin: Index; end: Index; strides: Index; value: T", "",
     kAssignAttrs, InferSliceAssign, SliceAssignCpu, kWritesState},
};

}  // namespace

std::span<const OpDef> SliceOps() { return kOps; }

}  // namespace tensorctl
