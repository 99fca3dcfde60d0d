// TensorFlow Text's ops on rows of tokens: trimming segments to a shared length, and n-grams.
#include "lib/ops/text/tokens.h"

namespace tensorctl {
namespace {

// The inputs are the length, then each segment's values, then each segment's splits.
int SegmentCount(int num_inputs) { return (num_inputs - 1) / 2; }

// How many items each segment keeps if they take one in turn until `budget` is spent.
std::vector<int64_t> RoundRobinShares(const std::vector<int64_t>& lengths, int64_t budget) {
  std::vector<int64_t> shares(lengths.size());
  for (bool took = true; took;) {
    took = false;
    for (size_t i = 0; i < lengths.size() && budget > 0; ++i) {
      if (shares[i] == lengths[i]) continue;
      ++shares[i];
      --budget;
      took = true;
    }
  }
  return shares;
}

struct TrimmedSegment {
  RowSplits splits;
  RowSplits kept_splits = {0};

  int64_t Kept(size_t row) const { return kept_splits[row + 1] - kept_splits[row]; }
};

std::vector<TrimmedSegment> TrimSegments(const RunContext& r) {
  const int count = SegmentCount(r.num_inputs());
  std::vector<TrimmedSegment> segments(count);
  for (int i = 0; i < count; ++i) segments[i].splits = CheckedSplits(r.input(1 + count + i), r.input(1 + i).size());
  std::vector<int64_t> lengths(count);
  for (size_t row = 0; row + 1 < segments[0].splits.size(); ++row) {
    for (int i = 0; i < count; ++i) lengths[i] = segments[i].splits[row + 1] - segments[i].splits[row];
    const std::vector<int64_t> shares = RoundRobinShares(lengths, r.input(0).scalar<int32_t>());
    for (int i = 0; i < count; ++i) segments[i].kept_splits.push_back(segments[i].kept_splits.back() + shares[i]);
  }
  return segments;
}

// Returns the shape of each segment's splits.
Shape CheckSegments(const InferContext& c) {
  const int count = SegmentCount(c.num_inputs());
  Require(Compatible(c.shape(0).size(), 1), "max_sequence_length has shape {}, but must be one number", c.shape(0));
  for (int i = 0; i < count; ++i) {
    c.ShapeOfRank(1 + i, 1);
    RowsOfSplits(c, 1 + count + i);
  }
  const Shape splits = c.MergedShape(1 + count, count);
  return splits.has_rank() ? splits : Shape::OfRank(1);
}

void InferTrim(InferContext& c) {
  const Shape splits = CheckSegments(c);
  for (int i = 0, count = c.num_outputs() / 2; i < count; ++i) {
    c.set_shape(i, {kUnknownDim});
    c.set_shape(count + i, splits);
  }
}

Kernel TrimCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<TrimmedSegment> segments = TrimSegments(r);
    for (int i = 0, count = r.num_outputs() / 2; i < count; ++i) {
      const TrimmedSegment& segment = segments[i];
      Tensor& values = r.Allocate(i, {segment.kept_splits.back()});
      for (size_t row = 0; row + 1 < segment.splits.size(); ++row)
        CopyElements(r.input(1 + i), segment.splits[row], values, segment.kept_splits[row], segment.Kept(row));
      SetIntegers(r, count + i, segment.kept_splits);
    }
  };
}

void InferTrimMasks(InferContext& c) {
  CheckSegments(c);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, c.ShapeOfRank(1 + i, 1));
}

Kernel TrimMasksCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const std::vector<TrimmedSegment> segments = TrimSegments(r);
    for (int i = 0; i < r.num_outputs(); ++i) {
      ClearElements(r.output(i));
      for (size_t row = 0; row + 1 < segments[i].splits.size(); ++row)
        std::fill_n(r.output(i).mutable_data<bool>() + segments[i].splits[row], segments[i].Kept(row), true);
    }
  };
}

void InferJoinedNgrams(InferContext& c) {
  const int64_t width = c.attrs().Int("width");
  Require(width >= 1, "width is {}, but must be at least 1", width);
  if (c.attrs().Int("axis") != -1) FailUnsupported("n-grams along an axis other than -1 are not supported");
  for (int i = 1; i < c.num_inputs(); ++i) c.set_shape(i, {AddDims(RowsOfSplits(c, i), 1)});
  if (c.num_inputs() > 1) {
    c.ShapeOfRank(0, 1);
    return c.set_shape(0, {kUnknownDim});
  }
  Shape shape = c.ShapeOfRankBetween(0, 1);
  const int last = shape.rank() - 1;
  if (shape.has_rank() && shape[last] != kUnknownDim) shape.Set(last, std::max<int64_t>(shape[last] - width + 1, 0));
  c.set_shape(0, shape);
}

// Of the innermost rows, whether they are ragged or dense.
RowSplits InnermostSplits(const RunContext& r) {
  const Tensor& values = r.input(0);
  if (r.num_inputs() > 1) return CheckedSplits(r.input(r.num_inputs() - 1), values.size());
  RowSplits splits = {0};
  while (splits.back() < values.size()) splits.push_back(splits.back() + values.dim(values.rank() - 1));
  return splits;
}

Kernel JoinedNgramsCpu(const PrepareContext& c) {
  return [width = c.attrs().Int("width"), separator = c.attrs().String("string_separator")](RunContext& r) {
    const auto* words = r.input(0).data<std::string>();
    const RowSplits splits = InnermostSplits(r);
    std::vector<std::string> ngrams;
    RowSplits ngram_splits = {0};
    for (size_t row = 0; row + 1 < splits.size(); ++row) {
      for (int64_t first = splits[row]; width <= splits[row + 1] - first; ++first) {
        std::string& ngram = ngrams.emplace_back(words[first]);
        for (int64_t i = 1; i < width; ++i) ngram.append(separator).append(words[first + i]);
      }
      ngram_splits.push_back(std::ssize(ngrams));
    }
    const int last = r.num_outputs() - 1;
    Tensor& values = last == 0 ? r.output(0) : r.Allocate(0, {std::ssize(ngrams)});
    std::ranges::move(ngrams, values.mutable_data<std::string>());
    for (int i = 1; i <= last; ++i) SetIntegers(r, i, i == last ? ngram_splits : r.input(i).ToInts());
  };
}

constexpr std::string_view kSegmentInputs =
    "max_sequence_length: int32; input_values: N * T; input_row_splits: N * Tsplits";
constexpr std::string_view kSegmentAttrs = "N: int >= 1; T: type; Tsplits: {index}";

constexpr OpDef kOps[] = {
    {.name = "TFText>RoundRobinTrim",
     .inputs = kSegmentInputs,
     .outputs = "values: N * T; row_splits: N * Tsplits",
     .attrs = kSegmentAttrs,
     .infer = InferTrim,
     .cpu = TrimCpu},
    {.name = "TFText>RoundRobinGenerateMasks",
     .inputs = kSegmentInputs,
     .outputs = "masks: N * bool",
     .attrs = kSegmentAttrs,
     .infer = InferTrimMasks,
     .cpu = TrimMasksCpu},
    {.name = "TFText>NgramsStringJoin",
     .inputs = "input_values: string; input_row_splits: RAGGED_RANK * Tsplits",
     .outputs = "output_values: string; output_row_splits: RAGGED_RANK * Tsplits",
     .attrs = "width: int; axis: int; string_separator: string; RAGGED_RANK: int >= 0; Tsplits: {int64} = int64",
     .infer = InferJoinedNgrams,
     .cpu = JoinedNgramsCpu},
};

}  // namespace

std::span<const OpDef> TokenSequenceOps() { return kOps; }

}  // namespace tensorctl
