// Ops that rank elements or search among sorted ones.
#include <bit>
#include <cmath>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

// Integers in the order of the values, so that one sort serves every dtype. NaN is the greatest.
template <class T>
void WriteKeys(const std::byte* data, int64_t count, int64_t* keys) {
  for (int64_t i = 0; i < count; ++i) {
    const T value = reinterpret_cast<const T*>(data)[i];
    if constexpr (std::is_floating_point_v<T>) {
      const auto magnitude = std::bit_cast<int64_t>(static_cast<double>(std::abs(value)));
      keys[i] = value < 0 ? -magnitude : magnitude;
    } else {
      keys[i] = static_cast<int64_t>(std::is_same_v<T, uint64_t> ? value - (uint64_t{1} << 63) : +value);
    }
  }
}

void ReadKeys(const Tensor& tensor, int64_t first, std::span<int64_t> keys) {
  const auto write = Dispatch<kReals>(tensor.dtype(), []<class T>() { return &WriteKeys<T>; });
  write(tensor.bytes() + first * tensor.element_size(), std::ssize(keys), keys.data());
}

struct Ranked {
  int64_t key;
  int64_t position;

  // Best first; of equals, the earlier.
  bool operator<(const Ranked& other) const { return key != other.key ? key > other.key : position < other.position; }
};

// For values that are in the order of their positions. A stable pass for each byte in which the keys differ has none of
// the branches that a comparison sort cannot predict.
void SortByRadix(std::vector<Ranked>& ranked, std::vector<Ranked>& spare) {
  const auto bits = [](const Ranked& value) { return static_cast<uint64_t>(value.key) ^ ~uint64_t{0} >> 1; };
  uint64_t differing = 0;
  for (const Ranked& value : ranked) differing |= bits(value) ^ bits(ranked[0]);
  spare.resize(ranked.size());
  while (differing != 0) {
    const int shift = std::min(std::countr_zero(differing), 56);
    differing &= ~(uint64_t{0xFF} << shift);
    size_t starts[256] = {};
    for (const Ranked& value : ranked) ++starts[bits(value) >> shift & 0xFF];
    std::exclusive_scan(starts, starts + 256, starts, size_t{0});
    for (const Ranked& value : ranked) spare[starts[bits(value) >> shift & 0xFF]++] = value;
    ranked.swap(spare);
  }
}

// The number of sorted values for which `holds`, with no branch that depends on them.
template <class T, class Predicate>
int64_t CountLeading(const std::vector<T>& sorted, const Predicate& holds) {
  if (sorted.empty()) return 0;
  size_t first = 0;
  for (size_t count = sorted.size(); count > 1; count -= count / 2)
    first += count / 2 * holds(sorted[first + count / 2 - 1]);
  return static_cast<int64_t>(first + holds(sorted[first]));
}

// Leaves the best `k` of a row in `best`, the worst of them last. Candidates pile up to twice that and are
// then halved, which raises the bar for the rest, so the time is linear.
void SelectBest(const Tensor& input, int64_t row, int64_t k, std::vector<Ranked>& best) {
  constexpr int64_t kBlock = 256;
  const int64_t length = input.dim(-1);
  const auto halve = [&] {
    std::nth_element(best.begin(), best.begin() + k - 1, best.end());
    best.resize(k);
    return best.back().key;
  };
  best.clear();
  std::optional<int64_t> bar;
  for (int64_t begin = 0; begin < length; begin += kBlock) {
    int64_t keys[kBlock];
    const int64_t count = std::min(kBlock, length - begin);
    ReadKeys(input, row * length + begin, {keys, static_cast<size_t>(count)});
    for (int64_t i = 0; i < count; ++i) {
      if (bar && keys[i] <= *bar) continue;
      best.push_back({keys[i], begin + i});
      if (std::ssize(best) > 2 * k + 16) bar = halve();
    }
  }
  halve();
}

void InferTopK(InferContext& c) {
  Shape shape = c.ShapeOfRankBetween(0, 1);
  if (c.num_inputs() > 1) c.RequireScalar(1);
  const std::optional<int64_t> k = c.num_inputs() > 1 ? c.Int(1) : c.attrs().Int("k");
  Require(!k || (*k >= 0 && (shape[-1] == kUnknownDim || *k <= shape[-1])), "k is {}, but input has shape {}",
          k.value_or(0), shape);
  shape.Set(-1, k.value_or(kUnknownDim));
  c.set_shape(0, shape);
  c.set_shape(1, shape);
}

// The results are sorted even when they need not be.
Kernel TopKCpu(const PrepareContext& c) {
  return [k = c.output(0).shape[-1]](RunContext& r) {
    const Tensor& input = r.input(0);
    Tensor positions(DType::kInt64, r.output(1).shape());
    std::vector<int64_t> sources(positions.size());
    ParallelFor(positions.size() / k, 4 * static_cast<double>(input.dim(-1)), [&](int64_t begin, int64_t end) {
      std::vector<Ranked> best;
      std::vector<Ranked> spare;
      std::vector<int64_t> keys(k >= std::max<int64_t>(input.dim(-1) / 4, 64) ? input.dim(-1) : 0);
      for (int64_t row = begin; row < end; ++row) {
        if (keys.empty()) {
          SelectBest(input, row, k, best);
          std::sort(best.begin(), best.end());
        } else {
          ReadKeys(input, row * input.dim(-1), keys);
          best.resize(keys.size());
          for (int64_t i = 0; i < std::ssize(keys); ++i) best[i] = {keys[i], i};
          SortByRadix(best, spare);
        }
        for (int64_t i = 0; i < k; ++i) {
          positions.mutable_data<int64_t>()[row * k + i] = best[i].position;
          sources[row * k + i] = row * input.dim(-1) + best[i].position;
        }
      }
    });
    GatherRows(input, sources, 1, r.output(0));
    CastElements(positions, r.output(1));
  };
}

void InferNthElement(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 1);
  c.RequireScalar(1);
  const std::optional<int64_t> n = c.Int(1);
  Require(!n || (*n >= 0 && (input[-1] == kUnknownDim || *n < input[-1])), "n is {}, but input has shape {}",
          n.value_or(0), input);
  c.set_shape(0, input.Slice(0, -1));
}

Kernel NthElementCpu(const PrepareContext& c) {
  const int64_t length = c.shape(0)[-1];
  return [length, k = c.attrs().Bool("reverse") ? c.Int(1) + 1 : length - c.Int(1)](RunContext& r) {
    std::vector<int64_t> sources(r.output(0).size());
    std::vector<Ranked> best;
    for (int64_t row = 0; row < std::ssize(sources); ++row) {
      SelectBest(r.input(0), row, k, best);
      sources[row] = row * length + best.back().position;
    }
    GatherRows(r.input(0), sources, 1, r.output(0));
  };
}

// The flat positions of the first `count` elements of each line along `axis`, once it is sorted. Equals keep their
// order.
std::vector<int64_t> SortedSources(const Tensor& input, int axis, int64_t count, bool descending) {
  const int64_t length = input.dim(axis);
  const int64_t inner = input.shape().size(axis + 1, input.rank());
  std::vector<int64_t> keys(input.size());
  ReadKeys(input, 0, keys);
  std::vector<int64_t> sources(input.size() / length * count);
  ParallelFor(input.size() / length, 30 * static_cast<double>(length), [&](int64_t begin, int64_t end) {
    std::vector<Ranked> ranked(length);
    for (int64_t line = begin; line < end; ++line) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t position = (line / inner * length + i) * inner + line % inner;
        ranked[i] = {descending ? keys[position] : ~keys[position], position};
      }
      std::nth_element(ranked.begin(), ranked.begin() + count - 1, ranked.end());
      std::sort(ranked.begin(), ranked.begin() + count);
      for (int64_t i = 0; i < count; ++i)
        sources[(line / inner * count + i) * inner + line % inner] = ranked[i].position;
    }
  });
  return sources;
}

void InferSort(InferContext& c) {
  c.ShapeOfRankBetween(0, 1);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, c.MergedShape(0, c.num_inputs()));
}

// All inputs go in the order of the first.
Kernel SortCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<int64_t> sources = SortedSources(r.input(0), r.input(0).rank() - 1, r.input(0).dim(-1), false);
    for (int i = 0; i < r.num_outputs(); ++i) GatherRows(r.input(i), sources, 1, r.output(i));
  };
}

void InferApproxTopK(InferContext& c) {
  if (!c.attrs().Bool("aggregate_to_topk")) FailUnsupported("aggregate_to_topk must be true here");
  Shape shape = c.ShapeOfRankBetween(0, 1);
  const int64_t axis = c.attrs().Int("reduction_dimension");
  const int64_t k = c.attrs().Int("k");
  Require(shape[axis] == kUnknownDim || k <= shape[axis], "k is {}, but input has shape {}", k, shape);
  shape.Set(axis, k);
  c.set_shape(0, shape);
  c.set_shape(1, shape);
}

// The exact answer meets every recall_target.
Kernel ApproxTopKCpu(const PrepareContext& c) {
  return [axis = NormalizeAxis(c.attrs().Int("reduction_dimension"), c.shape(0).rank()), k = c.attrs().Int("k"),
          descending = c.attrs().Bool("is_max_k")](RunContext& r) {
    const Tensor& input = r.input(0);
    const std::vector<int64_t> sources = SortedSources(input, axis, k, descending);
    GatherRows(input, sources, 1, r.output(0));
    const int64_t inner = input.shape().size(axis + 1, input.rank());
    std::ranges::transform(sources, r.output(1).mutable_data<int32_t>(),
                           [&](int64_t source) { return static_cast<int32_t>(source / inner % input.dim(axis)); });
  };
}

void InferInTopK(InferContext& c) {
  if (c.num_inputs() > 2) c.RequireScalar(2);
  c.set_shape(
      0, {MergeDims(c.ShapeOfRank(0, 2)[0], c.ShapeOfRank(1, 1)[0], "the batch sizes of predictions and targets")});
}

// A target out of range, or a row that is not all finite, gives false.
Kernel InTopKCpu(const PrepareContext& c) {
  return [k = c.num_inputs() > 2 ? c.Int(2) : c.attrs().Int("k"), classes = c.shape(0)[1]](RunContext& r) {
    const std::vector<int64_t> targets = r.input(1).ToInts();
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::span<const float> row = r.input(0).values<float>().subspan(i * classes, classes);
      r.output(0).mutable_data<bool>()[i] =
          targets[i] >= 0 && targets[i] < classes &&
          std::ranges::all_of(row, [](float x) { return std::isfinite(x); }) &&
          std::ranges::count_if(row, [&](float x) { return x > row[targets[i]]; }) < k;
    }
  };
}

void InferBound(InferContext& c) {
  const Shape values = c.ShapeOfRank(1, 2);
  c.set_shape(0,
              {MergeDims(c.ShapeOfRank(0, 2)[0], values[0], "the batch sizes of sorted_inputs and values"), values[1]});
}

Kernel BoundCpu(const PrepareContext& c) {
  return [is_upper = c.op().name == "UpperBound"](RunContext& r) {
    Tensor positions(DType::kInt64, r.input(1).shape());
    const int64_t width = positions.dim(1);
    ParallelFor(positions.dim(0), static_cast<double>(r.input(0).dim(1) + 20 * width), [&](int64_t begin, int64_t end) {
      std::vector<int64_t> sorted(r.input(0).dim(1));
      for (int64_t row = begin; row < end; ++row) {
        const std::span<int64_t> keys = positions.mutable_values<int64_t>().subspan(row * width, width);
        ReadKeys(r.input(0), row * std::ssize(sorted), sorted);
        ReadKeys(r.input(1), row * width, keys);
        for (int64_t& key : keys)
          key = CountLeading(sorted, [&](int64_t other) { return is_upper ? other <= key : other < key; });
      }
    });
    CastElements(positions, r.output(0));
  };
}

Kernel BucketizeCpu(const PrepareContext& c) {
  const std::vector<float> boundaries = c.attrs().Floats("boundaries");
  Require(std::ranges::is_sorted(boundaries), "boundaries is not sorted");
  return [boundaries](RunContext& r) {
    int32_t* out = r.output(0).mutable_data<int32_t>();
    // TensorFlow compares integers as float32.
    const Tensor values =
        Cast(kInts.contains(r.input(0).dtype()) ? Cast(r.input(0), DType::kFloat32) : r.input(0), DType::kFloat64);
    ParallelFor(values.size(), 15, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double value = values.data<double>()[i];
        out[i] = static_cast<int32_t>(CountLeading(boundaries, [&](float boundary) { return !(value < boundary); }));
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"TopK", "input: T", "values: T; indices: int32", "k: int >= 0; sorted: bool = true; T: {real}", InferTopK, TopKCpu,
     kWidensHalves},
    {"TopKV2", "input: T; k: Tk", "values: T; indices: index_type",
     "sorted: bool = true; T: {real}; Tk: {index, int16} = int32; index_type: {index, int16} = int32", InferTopK,
     TopKCpu, kWidensHalves},
    {"NthElement", "input: T; n: int32", "values: T", "reverse: bool = false; T: {real}", InferNthElement,
     NthElementCpu, kWidensHalves},
    {"XlaSort", "input: T", "output: T", "T: type", InferSort, SortCpu, kWidensHalves},
    {"XlaKeyValueSort", "keys: K; values: V", "sorted_keys: K; sorted_values: V", "K: {real}; V: type", InferSort,
     SortCpu, kWidensHalves},
    {"ApproxTopK", "input: T", "values: T; indices: int32",
     "k: int >= 0; reduction_dimension: int = -1; recall_target: float = 0.95; is_max_k: bool = true; "
     "reduction_input_size_override: int = -1; aggregate_to_topk: bool = true; T: {float16, bfloat16, float32}",
     InferApproxTopK, ApproxTopKCpu, kWidensHalves},
    {"InTopK", "predictions: float32; targets: T", "precision: bool", "k: int; T: {index} = int32", InferInTopK,
     InTopKCpu},
    {"InTopKV2", "predictions: float32; targets: T; k: T", "precision: bool", "T: {index} = int32", InferInTopK,
     InTopKCpu},
    {"LowerBound", "sorted_inputs: T; values: T", "output: out_type", "T: type; out_type: {index} = int32", InferBound,
     BoundCpu, kWidensHalves},
    {"UpperBound", "sorted_inputs: T; values: T", "output: out_type", "T: type; out_type: {index} = int32", InferBound,
     BoundCpu, kWidensHalves},
    {"Bucketize", "input: T", "output: int32", "T: {index, float32, float64}; boundaries: list(float)", InferSameShape,
     BucketizeCpu},
};

}  // namespace

std::span<const OpDef> OrderOps() { return kOps; }

}  // namespace tensorctl
