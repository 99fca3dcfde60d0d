// Ops that make a tensor from a few numbers.
#include <cmath>

#include "lib/base/cast.h"
#include "lib/ops/array/copying.h"
#include "lib/ops/state/variant_arithmetic.h"

namespace tensorctl {
namespace {

StridedCopy PlanFill(const Shape& shape) { return {{shape.size()}, Layout::Repeated(1), {0, {1}}}; }

void InferFill(InferContext& c) {
  // TensorFlow still takes a vector of one for a scalar here.
  Require(c.shape(1).rank() <= 1 && Compatible(c.shape(1).size(), 1), "value has shape {}, but must be a scalar",
          c.shape(1));
  c.set_shape(0, c.ShapeFromValue(0));
}

Kernel FillCpu(const PrepareContext& c) {
  return [fill = PlanFill(c.output(0).shape)](RunContext& r) { fill.Run(r.input(1), r.output(0)); };
}

void InferEmpty(InferContext& c) { c.set_shape(0, c.ShapeFromValue(0)); }

void InferZerosLike(InferContext& c) {
  InferSameShape(c);
  c.output(0).held = c.input(0).held;
}

Kernel ZerosCpu(const PrepareContext& c) {
  if (c.dtype(0) == DType::kVariant) return [](RunContext& r) { r.set_output(0, ZerosLikeVariant(r.input(0))); };
  if (kHandles.contains(c.output(0).dtype)) FailUnsupported("zeros of dtype {} are not supported", c.output(0).dtype);
  return [](RunContext& r) { ClearElements(r.output(0)); };
}

Kernel OnesCpu(const PrepareContext& c) {
  return [fill = PlanFill(c.shape(0)), one = Cast(Tensor::Scalar(1), c.dtype(0))](RunContext& r) {
    fill.Run(one, r.output(0));
  };
}

template <class T>
int64_t RangeLength(T start, T limit, T delta) {
  Require(delta != 0, "delta is 0");
  Require(delta > 0 ? start <= limit : start >= limit, "a delta of {} does not lead from {} to {}", delta, start,
          limit);
  if constexpr (std::is_integral_v<T>) {
    const uint64_t span = delta > 0 ? limit - start : start - limit;
    const uint64_t step = delta > 0 ? delta : -delta;
    const uint64_t length = span / step + (span % step != 0 ? 1 : 0);
    Require(length >> 63 == 0, "a range from {} to {} is too long", start, limit);
    return static_cast<int64_t>(length);
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    Require(length < static_cast<T>(0x1p63), "a range from {} to {} by {} is too long", start, limit, delta);
    return static_cast<int64_t>(length);
  }
}

constexpr DTypeSet kRangeTypes = kFloats | DTypeSet{DType::kInt64, DType::kUInt64};

DType RangeType(DType dtype) {
  if (dtype == DType::kUInt64) return dtype;
  return kInts.contains(dtype) ? DType::kInt64 : kHalves.contains(dtype) ? DType::kFloat32 : dtype;
}

void InferRange(InferContext& c) {
  const Tensor* bounds[3];
  for (int i = 0; i < 3; ++i) {
    c.ShapeOfRankBetween(i, 0, Compatible(c.shape(i).size(), 1) ? 1 : 0);
    bounds[i] = c.value(i);
  }
  if (std::ranges::count(bounds, nullptr) > 0) return c.set_shape(0, {kUnknownDim});
  const DType dtype = RangeType(c.dtype(0));
  Dispatch<kRangeTypes>(dtype, [&]<class T>() {
    const auto bound = [&](int i) { return Cast(*bounds[i], dtype).scalar<T>(); };
    c.set_shape(0, {RangeLength(bound(0), bound(1), bound(2))});
  });
}

Kernel RangeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Tensor range(RangeType(r.input(0).dtype()), r.output(0).shape());
    Dispatch<kRangeTypes>(range.dtype(), [&]<class T>() {
      const T start = Cast(r.input(0), range.dtype()).scalar<T>();
      const T delta = Cast(r.input(2), range.dtype()).scalar<T>();
      int64_t i = 0;
      for (T& value : range.mutable_values<T>()) value = start + static_cast<T>(i++) * delta;
    });
    CastElements(range, r.output(0));
  };
}

void InferLinSpace(InferContext& c) {
  for (int i = 0; i < 3; ++i) c.RequireScalar(i);
  const std::optional<int64_t> count = c.Int(2);
  Require(count.value_or(1) > 0, "num is {}, but must be positive", count.value_or(1));
  c.set_shape(0, {count.value_or(kUnknownDim)});
}

Kernel LinSpaceCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      const T start = r.input(0).scalar<T>();
      const T stop = r.input(1).scalar<T>();
      const std::span<T> out = r.output(0).mutable_values<T>();
      const T step = (stop - start) / static_cast<T>(out.size() - 1);
      for (size_t i = 1; i < out.size(); ++i) out[i] = start + step * static_cast<T>(i);
      out.back() = stop;
      out.front() = start;
    });
  };
}

int OneHotAxis(const NodeContext& c) {
  const int64_t axis = c.attrs().Int("axis");
  Require(axis >= -1, "axis is {}, but must be -1 or more", axis);
  return NormalizeAxis(axis, c.shape(0).rank() + 1);
}

void InferOneHot(InferContext& c) {
  for (int i = 1; i < 4; ++i) c.RequireScalar(i);
  const std::optional<int64_t> depth = c.Int(1);
  Require(depth.value_or(0) >= 0, "depth is {}, but cannot be negative", depth.value_or(0));
  Shape shape = c.shape(0);
  if (shape.has_rank()) shape.Insert(OneHotAxis(c), depth.value_or(kUnknownDim));
  c.set_shape(0, shape);
}

Kernel OneHotCpu(const PrepareContext& c) {
  const int axis = OneHotAxis(c);
  const Shape& shape = c.output(0).shape;
  return [fill = PlanFill(shape), depth = shape[axis], inner = shape.size(axis + 1, shape.rank())](RunContext& r) {
    Tensor& out = r.output(0);
    fill.Run(r.input(3), out);
    const std::vector<int64_t> indices = r.input(0).ToInts();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] >= 0 && indices[i] < depth)
        CopyElements(r.input(2), 0, out, (i / inner * depth + indices[i]) * inner + i % inner, 1);
    }
  };
}

constexpr OpDef kOps[] = {
    {"Fill", "dims: index_type; value: T", "output: T", "T: type; index_type: {index} = int32", InferFill, FillCpu},
    {"Empty", "shape: int32", "output: dtype", "dtype: type; init: bool = false", InferEmpty, ZerosCpu},
    {"ZerosLike", "x: T", "y: T", "T: type", InferZerosLike, ZerosCpu},
    {"OnesLike", "x: T", "y: T", "T: {real, complex, bool}", InferSameShape, OnesCpu},
    {"Range", "start: Tidx; limit: Tidx; delta: Tidx", "output: Tidx",
     "Tidx: {floats, signed, uint16, uint32, uint64} = int32", InferRange, RangeCpu},
    {"LinSpace", "start: T; stop: T; num: Tidx", "output: T", "T: {floats}; Tidx: {index} = int32", InferLinSpace,
     LinSpaceCpu, kWidensHalves},
    {"OneHot", "indices: TI; depth: int32; on_value: T; off_value: T", "output: T",
     "axis: int = -1; T: type; TI: {index, uint8, int8} = int64", InferOneHot, OneHotCpu},
};

}  // namespace

std::span<const OpDef> FillOps() { return kOps; }

}  // namespace tensorctl
