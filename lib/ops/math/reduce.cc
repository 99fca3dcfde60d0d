// Reductions over a set of axes, and the position of an extreme along one.
#include <cmath>
#include <limits>

#include "kernels/cpu/combine.h"
#include "lib/base/cast.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

using cpu::Combine;

std::vector<bool> ReducedAxes(const std::vector<int64_t>& axes, int rank) {
  std::vector<bool> reduced(rank);
  for (int64_t axis : axes) {
    const int index = NormalizeAxis(axis, rank);
    Require(!reduced[index], "reduction_indices names axis {} twice", index);
    reduced[index] = true;
  }
  return reduced;
}

void InferReduce(InferContext& c) {
  const Shape& input = c.shape(0);
  const bool keep_dims = c.attrs().Bool("keep_dims");
  const auto axes = c.Ints(1);
  if (!input.has_rank()) return;
  if (!axes) {
    const int64_t count = c.shape(1).size();
    if (keep_dims) c.set_shape(0, Shape::OfRank(input.rank()));
    if (!keep_dims && count >= 0 && count <= input.rank()) c.set_shape(0, Shape::OfRank(input.rank() - count));
    return;
  }
  const std::vector<bool> reduced = ReducedAxes(*axes, input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.Append(reduced[axis] ? 1 : input[axis]);
  }
  c.set_shape(0, shape);
}

class Reduction {
 public:
  Reduction(const PrepareContext& c, Combine how) : how_(how), passes_(ReductionPasses(c)) {}

  void Run(Tensor input, Tensor& out) const {
    if (input.size() == 0) return FillElements(cpu::IdentityOf(how_, out.dtype()), 0, out, 0, out.size());
    if (passes_.empty()) return CopyElements(input, 0, out, 0, out.size());
    for (const ReductionPass& pass : passes_) {
      Tensor result = &pass == &passes_.back() ? out : Tensor(input.dtype(), {input.size() / pass.length});
      cpu::ReduceMiddleAxis(how_, input, result.size() / pass.inner, pass.length, pass.inner, result);
      input = std::move(result);
    }
  }

 private:
  Combine how_;
  std::vector<ReductionPass> passes_;
};

Kernel ReduceCpu(const PrepareContext& c) {
  return [reduction = Reduction(c, static_cast<Combine>(c.op().variant))](RunContext& r) {
    reduction.Run(r.input(0), r.output(0));
  };
}

// Integers are summed in 64 bits, as in TensorFlow.
Kernel MeanCpu(const PrepareContext& c) {
  const DType dtype = StorageType(c.dtype(0));
  const DType wide = kSignedInts.contains(dtype)     ? DType::kInt64
                     : kUnsignedInts.contains(dtype) ? DType::kUInt64
                                                     : dtype;
  return [reduction = Reduction(c, Combine::kAdd), wide](RunContext& r) {
    Tensor& out = r.output(0);
    Tensor sum = wide == out.dtype() ? out : Tensor(wide, out.shape());
    reduction.Run(Cast(r.input(0), wide), sum);
    const int64_t count = r.input(0).size() / out.size();
    Dispatch<kFloats | kComplexes | DTypeSet{DType::kInt64, DType::kUInt64}>(wide, [&]<class T>() {
      if (std::is_integral_v<T> && count == 0) return;
      for (T& value : sum.mutable_values<T>()) value /= static_cast<T>(count);
    });
    if (wide != out.dtype()) CastElements(sum, out);
  };
}

Kernel EuclideanNormCpu(const PrepareContext& c) {
  return [reduction = Reduction(c, Combine::kAdd)](RunContext& r) {
    Tensor squares = r.input(0).Clone();
    Tensor& out = r.output(0);
    Dispatch<kNumbers>(out.dtype(), [&]<class T>() {
      for (T& x : squares.mutable_values<T>()) {
        if constexpr (kIsComplex<T>) {
          x = std::norm(x);
        } else {
          x *= x;
        }
      }
      reduction.Run(squares, out);
      for (T& x : out.mutable_values<T>()) {
        if constexpr (std::is_integral_v<T>) x = std::max(x, T{0});  // A sum that has wrapped has no root.
        x = static_cast<T>(std::sqrt(x));
      }
    });
  };
}

Kernel L2LossCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      double sum = 0;
      for (T x : r.input(0).values<T>()) sum += x * x;
      *r.output(0).mutable_data<T>() = static_cast<T>(sum / 2);
    });
  };
}

void InferArgExtreme(InferContext& c) {
  Shape shape = c.ShapeOfRankBetween(0, 1);
  const std::optional<int64_t> axis = c.Int(1);
  if (!shape.has_rank()) return;
  if (!axis) return c.set_shape(0, Shape::OfRank(shape.rank() - 1));
  Require(shape[NormalizeAxis(*axis, shape.rank())] != 0, "axis {} of {} is empty", *axis, shape);
  shape.Erase(*axis);
  c.set_shape(0, shape);
}

// The first of equals wins, and a NaN never does.
template <class T, bool kGreatest>
int64_t FindExtreme(const std::byte* data, int64_t length, int64_t stride) {
  const T* values = reinterpret_cast<const T*>(data);
  T best = kGreatest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
  int64_t position = 0;
  for (int64_t i = 0; i < length; ++i) {
    const T value = values[i * stride];
    if (kGreatest ? value > best : value < best) {
      best = value;
      position = i;
    }
  }
  return position;
}

Kernel ArgExtremeCpu(const PrepareContext& c) {
  const Shape& shape = c.shape(0);
  const int axis = NormalizeAxis(c.Int(1), shape.rank());
  const auto find = Dispatch<kReals | kBools>(StorageType(c.dtype(0)), [&]<class T>() {
    return c.op().name == "ArgMax" ? &FindExtreme<T, true> : &FindExtreme<T, false>;
  });
  return [find, length = shape[axis], inner = shape.size(axis + 1, shape.rank())](RunContext& r) {
    const Tensor& input = r.input(0);
    Tensor positions(DType::kInt64, r.output(0).shape());
    ParallelFor(positions.size(), 10 + static_cast<double>(length), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / inner * length * inner + i % inner;
        positions.mutable_data<int64_t>()[i] = find(input.bytes() + first * input.element_size(), length, inner);
      }
    });
    CastElements(positions, r.output(0));
  };
}

constexpr std::string_view kNumberAttrs = "keep_dims: bool = false; T: {number}; Tidx: {index} = int32";
constexpr std::string_view kOrderedAttrs = "keep_dims: bool = false; T: {real, quantized}; Tidx: {index} = int32";
constexpr std::string_view kArgAttrs =
    "T: {real, quantized, bool}; Tidx: {index, int16} = int32; output_type: {index, int16, uint16} = int64";

constexpr OpDef Reducing(std::string_view name, std::string_view attrs, Combine how,
                         Kernel (*cpu)(const PrepareContext&) = ReduceCpu) {
  return {name,          "input: T; reduction_indices: Tidx",
          "output: T",   attrs,
          InferReduce,   cpu,
          kWidensHalves, static_cast<int>(how)};
}

constexpr OpDef Logical(std::string_view name, Combine how) {
  return {name,
          "input: bool; reduction_indices: Tidx",
          "output: bool",
          "keep_dims: bool = false; Tidx: {index} = int32",
          InferReduce,
          ReduceCpu,
          0,
          static_cast<int>(how)};
}

constexpr OpDef kOps[] = {
    Reducing("Sum", kNumberAttrs, Combine::kAdd),
    Reducing("Prod", kNumberAttrs, Combine::kMultiply),
    Reducing("Min", kOrderedAttrs, Combine::kMin),
    Reducing("Max", kOrderedAttrs, Combine::kMax),
    Reducing("Mean", kNumberAttrs, Combine::kAdd, MeanCpu),
    Reducing("EuclideanNorm", kNumberAttrs, Combine::kAdd, EuclideanNormCpu),
    Logical("All", Combine::kMin),
    Logical("Any", Combine::kMax),
    {"L2Loss", "t: T", "output: T", "T: {floats}", InferScalars, L2LossCpu, kWidensHalves},
    {"ArgMax", "input: T; dimension: Tidx", "output: output_type", kArgAttrs, InferArgExtreme, ArgExtremeCpu,
     kWidensHalves},
    {"ArgMin", "input: T; dimension: Tidx", "output: output_type", kArgAttrs, InferArgExtreme, ArgExtremeCpu,
     kWidensHalves},
};

}  // namespace

std::vector<ReductionPass> ReductionPasses(const PrepareContext& c) {
  std::vector<ReductionPass> passes;
  const Shape& shape = c.shape(0);
  const std::vector<bool> reduced = ReducedAxes(c.Ints(1), shape.rank());
  int64_t inner = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (!reduced[axis]) inner *= shape[axis];
    if (!reduced[axis] || shape[axis] == 1) continue;
    if (passes.empty() || passes.back().inner != inner) passes.push_back({1, inner});
    passes.back().length *= shape[axis];
  }
  return passes;
}

std::span<const OpDef> ReduceOps() { return kOps; }

}  // namespace tensorctl
