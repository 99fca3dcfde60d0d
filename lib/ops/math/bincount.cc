// Ops that count how often each value occurs.
#include <cmath>

#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

// In every bincount the last two inputs are the number of bins and the weights, which may be empty.
int64_t InferBins(const InferContext& c, int values) {
  const int weights = c.num_inputs() - 1;
  c.RequireScalar(weights - 1);
  const std::optional<int64_t> bins = c.Int(weights - 1);
  Require(bins.value_or(0) >= 0, "size is {}, but cannot be negative", bins.value_or(0));
  Require(c.shape(weights).size() <= 0 || Compatible(c.shape(weights), c.shape(values)),
          "weights has shape {}, but must be empty or have that of the values, {}", c.shape(weights), c.shape(values));
  return bins.value_or(kUnknownDim);
}

bool IsBinary(const NodeContext& c) {
  return c.attrs().Find("binary_output") != nullptr && c.attrs().Bool("binary_output");
}

// Value i is counted in row row_of(i) of the output. Values past the last bin are left out.
void Count(RunContext& r, const Tensor& values, bool is_binary, FunctionRef<int64_t(int64_t)> row_of) {
  Tensor& out = r.output(0);
  const int64_t bins = out.dim(-1);
  std::vector<int64_t> places = values.ToInts();
  const bool has_rows = out.size() > bins;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    Require(places[i] >= 0, "the values hold {}, but cannot be negative", places[i]);
    places[i] = places[i] < bins ? (has_rows ? row_of(i) * bins : 0) + places[i] : -1;
  }
  const Tensor& weights = r.input(r.num_inputs() - 1);
  ClearElements(out);
  Dispatch<kFloats | kIndexTypes>(out.dtype(), [&]<class T>() {
    T* counts = out.mutable_data<T>();
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] >= 0)
        counts[places[i]] = is_binary ? 1 : counts[places[i]] + (weights.size() > 0 ? weights.data<T>()[i] : 1);
    }
  });
}

void InferBincount(InferContext& c) { c.set_shape(0, {InferBins(c, 0)}); }

void InferDenseBincount(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 0, 2);
  const int64_t bins = InferBins(c, 0);
  if (input.has_rank()) c.set_shape(0, input.rank() == 2 ? Shape{input[0], bins} : Shape{bins});
}

Kernel DenseBincountCpu(const PrepareContext& c) {
  const int64_t row_length = c.output(0).shape.rank() == 2 ? c.shape(0)[1] : c.shape(0).size();
  return [row_length, is_binary = IsBinary(c)](RunContext& r) {
    Count(r, r.input(0), is_binary, [&](int64_t i) { return i / row_length; });
  };
}

void InferSparse(InferContext& c) {
  const Shape indices = c.ShapeOfRank(0, 2);
  MergeDims(indices[0], c.ShapeOfRank(1, 1)[0], "the numbers of indices and values");
  const int64_t rank = MergeDims(indices[1], c.ShapeOfRank(2, 1)[0], "the ranks of indices and dense_shape");
  const Shape dense = c.ShapeFromValue(2);
  const int64_t bins = InferBins(c, 1);
  Require(rank != 0 && rank <= 2, "the sparse tensor has rank {}, but must have 1 or 2", rank);
  if (rank != kUnknownDim) c.set_shape(0, rank == 2 ? Shape{dense[0], bins} : Shape{bins});
}

Kernel SparseCpu(const PrepareContext& c) {
  return [is_binary = IsBinary(c)](RunContext& r) {
    const Shape dense(r.input(2).ToInts());
    const std::vector<int64_t> positions = SliceNumbers(r.input(0), dense, false);
    Count(r, r.input(1), is_binary, [&](int64_t i) { return positions[i] / dense[-1]; });
  };
}

void InferRagged(InferContext& c) {
  const int64_t splits = c.ShapeOfRank(0, 1)[0];
  Require(splits != 0, "splits is empty");
  c.set_shape(0, {splits == kUnknownDim ? splits : splits - 1, InferBins(c, 1)});
}

Kernel RaggedCpu(const PrepareContext& c) {
  return [is_binary = IsBinary(c)](RunContext& r) {
    const std::vector<int64_t> splits = r.input(0).ToInts();
    Require(splits.front() == 0 && splits.back() == r.input(1).size() && std::ranges::is_sorted(splits),
            "splits must rise from 0 to the number of values, {}", r.input(1).size());
    Count(r, r.input(1), is_binary,
          [&](int64_t i) { return std::ranges::upper_bound(splits, i) - splits.begin() - 1; });
  };
}

void InferHistogram(InferContext& c) {
  Require(Compatible(c.shape(1), {2}), "value_range has shape {}, but must be a pair", c.shape(1));
  c.RequireScalar(2);
  const std::optional<int64_t> bins = c.Int(2);
  Require(bins.value_or(1) > 0, "nbins is {}, but must be positive", bins.value_or(1));
  c.set_shape(0, {bins.value_or(kUnknownDim)});
}

Kernel HistogramCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Tensor values = Cast(r.input(0), DType::kFloat64);
    const Tensor range = Cast(r.input(1), DType::kFloat64);
    const double low = range.data<double>()[0];
    const double high = range.data<double>()[1];
    Require(low < high && std::isfinite(high - low), "value_range is [{}, {}], but must be finite and rise", low, high);
    std::vector<int64_t> counts(r.output(0).size());
    const auto bins = static_cast<double>(counts.size());
    for (double value : values.values<double>()) {
      const double bin = (value - low) / ((high - low) / bins);
      Require(!std::isnan(bin), "values holds a NaN");
      ++counts[static_cast<size_t>(std::clamp(bin, 0.0, bins - 1))];
    }
    CastElements(Tensor::Vector(std::move(counts)), r.output(0));
  };
}

constexpr OpDef kOps[] = {
    {"Bincount", "arr: int32; size: int32; weights: T", "bins: T", "T: {index, float32, float64}", InferBincount,
     DenseBincountCpu},
    {"DenseBincount", "input: Tidx; size: Tidx; weights: T", "output: T",
     "Tidx: {index}; T: {index, float32, float64}; binary_output: bool = false", InferDenseBincount, DenseBincountCpu},
    {"SparseBincount", "indices: int64; values: Tidx; dense_shape: int64; size: Tidx; weights: T", "output: T",
     "Tidx: {index}; T: {index, float32, float64}; binary_output: bool = false", InferSparse, SparseCpu},
    {"RaggedBincount", "splits: int64; values: Tidx; size: Tidx; weights: T", "output: T",
     "Tidx: {index}; T: {index, float32, float64}; binary_output: bool = false", InferRagged, RaggedCpu},
    {"HistogramFixedWidth", "values: T; value_range: T; nbins: int32", "out: dtype",
     "T: {index, float32, float64}; dtype: {index} = int32", InferHistogram, HistogramCpu},
};

}  // namespace

std::span<const OpDef> BincountOps() { return kOps; }

}  // namespace tensorctl
