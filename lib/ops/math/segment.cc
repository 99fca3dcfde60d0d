// Reductions over rows that share a segment id, and running totals.
#include <cmath>

#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

using cpu::Combine;

bool Mentions(const NodeContext& c, std::string_view word) { return c.op().name.find(word) != std::string_view::npos; }

Combine CombineOf(const NodeContext& c) {
  if (Mentions(c, "Prod") || Mentions(c, "prod")) return Combine::kMultiply;
  return Mentions(c, "Min") ? Combine::kMin : Mentions(c, "Max") ? Combine::kMax : Combine::kAdd;
}

int64_t InferSegmentCount(const InferContext& c, int input) {
  const std::optional<int64_t> count = c.Int(input);
  Require(count.value_or(0) >= 0, "num_segments is {}, but cannot be negative", count.value_or(0));
  return count.value_or(kUnknownDim);
}

void InferUnsorted(InferContext& c) {
  c.RequireScalar(2);
  c.set_shape(0, Shape{InferSegmentCount(c, 2)} + SliceShape(c, 0, 1));
}

// Rows with a negative id are dropped.
Kernel UnsortedCpu(const PrepareContext& c) {
  return [how = CombineOf(c), identity = cpu::IdentityOf(CombineOf(c), c.dtype(0))](RunContext& r) {
    Tensor& out = r.output(0);
    const std::vector<int64_t> ids = r.input(1).ToInts();
    for (int64_t id : ids) Require(id < out.dim(0), "segment_ids holds {}, but there are {} segments", id, out.dim(0));
    FillElements(identity, 0, out, 0, out.size());
    ScatterRows(r.input(0), ids, out.size() / out.dim(0), how, out);
  };
}

// An empty segment's minimum or maximum is finite, as in TensorFlow.
Kernel UnsortedExtremeCpu(const PrepareContext& c) {
  if (kInts.contains(c.dtype(0))) return UnsortedCpu(c);
  return [reduce = UnsortedCpu(c), how = CombineOf(c)](RunContext& r) {
    reduce(r);
    Tensor& out = r.output(0);
    // The greatest finite value lies one step of the bits below infinity, whatever the sign and the width.
    Tensor bound = cpu::IdentityOf(how, out.dtype());
    DispatchBySize(out.dtype(), [&]<class T>() {
      if constexpr (std::is_integral_v<T>)
        std::ranges::replace(out.mutable_values<T>(), bound.scalar<T>(), bound.scalar<T>() - 1);
    });
  };
}

// The sparse versions have `indices` before the ids, which pick the rows of `data`.
int IdsInput(const NodeContext& c) { return Mentions(c, "Sparse") ? 2 : 1; }

void InferSorted(InferContext& c) {
  const int ids = IdsInput(c);
  const Shape& data = c.ShapeOfRankBetween(0, 1);
  MergeDims(c.ShapeOfRank(ids, 1)[0], ids == 2 ? c.ShapeOfRank(1, 1)[0] : data[0],
            "the numbers of segment ids and of rows");
  c.set_shape(0, Shape{c.num_inputs() > ids + 1 ? InferSegmentCount(c, ids + 1) : kUnknownDim} + data.Slice(1));
}

void DivideRow(Tensor& out, int64_t row, int64_t row_size, double divisor) {
  Dispatch<kNumbers>(StorageType(out.dtype()), [&]<class T>() {
    for (T& x : out.mutable_values<T>().subspan(row * row_size, row_size)) {
      if constexpr (std::is_integral_v<T>) {
        x /= static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(divisor);
      } else {
        x /= static_cast<T>(divisor);
      }
    }
  });
}

Kernel SortedCpu(const PrepareContext& c) {
  const Combine how = CombineOf(c);
  const double power = Mentions(c, "Mean") ? 1 : Mentions(c, "SqrtN") ? 0.5 : 0;
  const Tensor empty = cpu::IdentityOf(how == Combine::kMultiply ? how : Combine::kAdd, c.dtype(0));
  const cpu::RowLoop reduce_scalars =
      IdsInput(c) == 1 && c.shape(0).rank() == 1 ? cpu::RowLoopOf(how, c.dtype(0)) : nullptr;
  return [loop = cpu::CombineLoop(how, c.dtype(0)), reduce_scalars, power, empty, ids_input = IdsInput(c),
          slice = c.shape(0).Slice(1)](RunContext& r) {
    const Tensor& data = r.input(0);
    const std::vector<int64_t> ids = r.input(ids_input).ToInts();
    Require(std::ranges::is_sorted(ids), "segment_ids is not sorted");
    Require(ids.empty() || ids[0] >= 0, "segment_ids holds a negative id");
    const int64_t needed = ids.empty() ? 0 : AddDims(ids.back(), 1);
    Tensor& out = r.num_inputs() > ids_input + 1 ? r.output(0) : r.Allocate(0, Shape{needed} + slice);
    Require(needed <= out.dim(0), "segment_ids holds {}, but there are {} segments", needed - 1, out.dim(0));
    const std::vector<int64_t> picked =
        ids_input == 2 ? CheckedIndices(r.input(1), data.dim(0)) : std::vector<int64_t>();
    FillElements(empty, 0, out, 0, out.size());
    const int64_t row_size = slice.size();
    const size_t bytes = row_size * data.element_size();
    const auto row = [&](int64_t i) { return ids_input == 2 ? picked[i] : i; };
    for (int64_t begin = 0, end = 0; begin < std::ssize(ids); begin = end) {
      while (end < std::ssize(ids) && ids[end] == ids[begin]) ++end;
      std::byte* total = out.mutable_bytes() + ids[begin] * bytes;
      if (reduce_scalars != nullptr) {
        reduce_scalars(data.bytes() + begin * bytes, end - begin, total);
      } else {
        CopyElements(data, row(begin) * row_size, out, ids[begin] * row_size, row_size);
        for (int64_t i = begin + 1; i < end; ++i) loop(row_size, total, total, data.bytes() + row(i) * bytes, nullptr);
      }
      if (power != 0) DivideRow(out, ids[begin], row_size, std::pow(end - begin, power));
    }
  };
}

void InferScan(InferContext& c) {
  c.RequireScalar(1);
  c.set_shape(0, c.ShapeOfRankBetween(0, 1));
}

struct LogSumExp {
  template <class T>
  T operator()(T a, T b) const {
    return a == b && std::isinf(a) ? a : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }
};

Kernel ScanCpu(const PrepareContext& c) {
  const bool is_log = Mentions(c, "Logsumexp");
  const cpu::ElementLoop loop =
      is_log ? cpu::ElementLoopOf<LogSumExp, kFloats, 2>(c.dtype(0)) : cpu::CombineLoop(CombineOf(c), c.dtype(0));
  const Tensor identity = cpu::IdentityOf(is_log ? Combine::kMax : CombineOf(c), c.dtype(0));
  const Shape& shape = c.shape(0);
  const int axis = NormalizeAxis(c.Int(1), shape.rank());
  return [loop, identity, length = shape[axis], inner = shape.size(axis + 1, shape.rank()),
          exclusive = c.attrs().Bool("exclusive"), reverse = c.attrs().Bool("reverse")](RunContext& r) {
    const Tensor& input = r.input(0);
    Tensor& out = r.output(0);
    const auto width = static_cast<int64_t>(out.element_size());
    const int64_t step = (reverse ? -inner : inner) * width;
    ParallelFor(out.size() / length / inner, static_cast<double>(length * (8 + inner)),
                [&](int64_t begin, int64_t end) {
                  for (int64_t block = begin; block < end; ++block) {
                    const int64_t first = (block * length + (reverse ? length - 1 : 0)) * inner;
                    if (exclusive) FillElements(identity, 0, out, first, inner);
                    if (!exclusive) CopyElements(input, first, out, first, inner);
                    for (int64_t i = 1, at = first * width; i < length; ++i, at += step) {
                      loop(inner, out.mutable_bytes() + at + step, out.bytes() + at,
                           input.bytes() + at + (exclusive ? 0 : step), nullptr);
                    }
                  }
                });
  };
}

constexpr OpDef Sorted(std::string_view name, std::string_view attrs) {
  return {name, "data: T; segment_ids: Tindices", "output: T", attrs, InferSorted, SortedCpu, kWidensHalves};
}

constexpr OpDef Counted(std::string_view name, Kernel (*cpu)(const PrepareContext&)) {
  return {name,          "data: T; segment_ids: Tindices; num_segments: Tnumsegments",
          "output: T",   "T: {number}; Tindices: {index, int16}; Tnumsegments: {index} = int32",
          InferUnsorted, cpu};
}

constexpr OpDef Sparse(std::string_view name) {
  return {name,         "data: T; indices: Tidx; segment_ids: Tsegmentids",
          "output: T",  "T: {real}; Tidx: {index} = int32; Tsegmentids: {index} = int32; sparse_gradient: bool = false",
          InferSorted,  SortedCpu,
          kWidensHalves};
}

constexpr OpDef SparseCounted(std::string_view name) {
  return {name,
          "data: T; indices: Tidx; segment_ids: Tsegmentids; num_segments: Tnumsegments",
          "output: T",
          "T: {real}; Tidx: {index} = int32; Tnumsegments: {index} = int32; Tsegmentids: {index} = int32; "
          "sparse_gradient: bool = false",
          InferSorted,
          SortedCpu,
          kWidensHalves};
}

constexpr OpDef kOps[] = {
    Sorted("SegmentSum", "T: {number}; Tindices: {index}"),
    Sorted("SegmentProd", "T: {number}; Tindices: {index}"),
    Sorted("SegmentMean", "T: {number}; Tindices: {index}"),
    Sorted("SegmentMin", "T: {real}; Tindices: {index}"),
    Sorted("SegmentMax", "T: {real}; Tindices: {index}"),
    Counted("UnsortedSegmentSum", UnsortedCpu),
    Counted("UnsortedSegmentProd", UnsortedCpu),
    Counted("UnsortedSegmentMin", UnsortedExtremeCpu),
    Counted("UnsortedSegmentMax", UnsortedExtremeCpu),
    Counted("SegmentSumV2", UnsortedCpu),
    Counted("SegmentProdV2", UnsortedCpu),
    Counted("SegmentMinV2", UnsortedExtremeCpu),
    Counted("SegmentMaxV2", UnsortedExtremeCpu),
    Sparse("SparseSegmentSum"),
    Sparse("SparseSegmentMean"),
    Sparse("SparseSegmentSqrtN"),
    SparseCounted("SparseSegmentSumWithNumSegments"),
    SparseCounted("SparseSegmentMeanWithNumSegments"),
    SparseCounted("SparseSegmentSqrtNWithNumSegments"),
    {"Cumsum", "x: T; axis: Tidx", "out: T",
     "exclusive: bool = false; reverse: bool = false; T: {number}; Tidx: {index} = int32", InferScan, ScanCpu,
     kWidensHalves},
    {"Cumprod", "x: T; axis: Tidx", "out: T",
     "exclusive: bool = false; reverse: bool = false; T: {number}; Tidx: {index} = int32", InferScan, ScanCpu,
     kWidensHalves},
    {"CumulativeLogsumexp", "x: T; axis: Tidx", "out: T",
     "exclusive: bool = false; reverse: bool = false; T: {floats}; Tidx: {index} = int32", InferScan, ScanCpu,
     kWidensHalves},
};

}  // namespace

std::span<const OpDef> SegmentOps() { return kOps; }

}  // namespace tensorctl
