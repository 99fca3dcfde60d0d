// Strings put together, and taken apart.
#include <array>
#include <limits>

#include "lib/base/cast.h"
#include "lib/ops/sparse/row_splits.h"
#include "lib/ops/strings/each.h"

namespace tensorctl {
namespace {

void InferJoin(InferContext& c) {
  Shape shape;
  bool may_be_any = false;
  for (int i = 0; i < c.num_inputs(); ++i) {
    may_be_any = may_be_any || !c.shape(i).has_rank();
    if (c.shape(i).rank() > 0)
      shape = shape.rank() == 0 ? c.shape(i) : MergeShapes(shape, c.shape(i), "the shapes of the inputs");
  }
  if (shape.rank() > 0 || !may_be_any) c.set_shape(0, shape);
}

Kernel JoinCpu(const PrepareContext& c) {
  return [separator = c.attrs().String("separator")](RunContext& r) {
    const std::span<std::string> out = r.output(0).mutable_values<std::string>();
    ParallelFor(std::ssize(out), 30.0 * r.num_inputs(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        out[i].clear();
        for (int k = 0; k < r.num_inputs(); ++k) {
          if (k > 0) out[i] += separator;
          out[i] += r.input(k).data<std::string>()[r.input(k).rank() == 0 ? 0 : i];
        }
      }
    });
  };
}

std::vector<bool> JoinedAxes(const std::vector<int64_t>& axes, int rank) {
  std::vector<bool> joined(rank);
  for (const int64_t axis : axes) {
    Require(!joined[NormalizeAxis(axis, rank)], "axis {} is named twice", axis);
    joined[NormalizeAxis(axis, rank)] = true;
  }
  return joined;
}

void InferReduceJoin(InferContext& c) {
  const Shape& input = c.shape(0);
  const bool keep = c.attrs().Bool("keep_dims");
  const std::optional<std::vector<int64_t>> axes = c.Ints(1);
  if (!input.has_rank()) return;
  if (!axes) return c.set_shape(0, keep ? Shape::OfRank(input.rank()) : Shape::Unknown());
  const std::vector<bool> joined = JoinedAxes(*axes, input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (keep || !joined[axis]) shape.Append(joined[axis] ? 1 : input[axis]);
  }
  c.set_shape(0, shape);
}

// The offsets of every position along `axes`, the last of which varies fastest.
std::vector<int64_t> OffsetsAlong(const Shape& shape, const std::vector<int64_t>& axes) {
  const std::vector<int64_t> strides = StridesOf(shape);
  std::vector<int64_t> offsets = {0};
  for (const int64_t axis : axes) {
    const int64_t stride = strides[NormalizeAxis(axis, shape.rank())];
    std::vector<int64_t> longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * stride);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Kernel ReduceJoinCpu(const PrepareContext& c) {
  std::vector<int64_t> axes = c.Ints(1);
  std::ranges::reverse(axes);  // The axis that is named first is joined first.
  const std::vector<bool> joined = JoinedAxes(axes, c.shape(0).rank());
  std::vector<int64_t> others;
  for (size_t axis = 0; axis < joined.size(); ++axis) {
    if (!joined[axis]) others.push_back(axis);
  }
  return [starts = OffsetsAlong(c.shape(0), others), parts = OffsetsAlong(c.shape(0), axes),
          separator = c.attrs().String("separator")](RunContext& r) {
    const auto* in = r.input(0).data<std::string>();
    auto* out = r.output(0).mutable_data<std::string>();
    for (const int64_t start : starts) {
      std::string text;
      for (size_t i = 0; i < parts.size(); ++i) text.append(i > 0 ? separator : "").append(in[start + parts[i]]);
      *out++ = std::move(text);
    }
  };
}

void InferSegmentJoin(InferContext& c) {
  c.RequireScalar(2);
  const Shape& ids = c.shape(1);
  const int64_t segments = c.ShapeFromValue(2)[0];
  if (!ids.has_rank()) return;
  MergeShapes(c.ShapeOfRankBetween(0, ids.rank()).Slice(0, ids.rank()), ids,
              "the shapes of the leading axes and of segment_ids");
  c.set_shape(0, Shape{segments} + c.shape(0).Slice(ids.rank()));
}

Kernel SegmentJoinCpu(const PrepareContext& c) {
  return [separator = c.attrs().String("separator")](RunContext& r) {
    Tensor& result = r.output(0);
    ClearElements(result);
    const int64_t width = result.shape().size(1, result.rank());
    std::vector<bool> started(result.dim(0));
    const auto* in = r.input(0).data<std::string>();
    for (const int64_t id : r.input(1).ToInts()) {
      Require(id >= 0 && id < result.dim(0), "segment id {} is outside [0, {})", id, result.dim(0));
      for (std::string& text : result.mutable_values<std::string>().subspan(id * width, width))
        text.append(started[id] ? separator : "").append(*in++);
      started[id] = true;
    }
  };
}

void InferSplit(InferContext& c) {
  const int64_t rows = c.ShapeOfRank(0, 1)[0];
  c.RequireScalar(1);
  c.set_shape(0, {kUnknownDim, 2});
  c.set_shape(1, {kUnknownDim});
  c.set_shape(2, {2});
  c.output(2).elements = {rows == kUnknownDim ? std::nullopt : std::optional(rows), std::nullopt};
}

using Tokens = std::vector<std::string_view>;

// Writes the tokens that `split` appends for each string as the rows of a sparse matrix.
void SplitRows(RunContext& r, FunctionRef<void(std::string_view, Tokens&)> split) {
  Tokens tokens;
  std::vector<int64_t> splits = {0};
  for (const std::string& text : r.input(0).values<std::string>()) {
    split(text, tokens);
    splits.push_back(std::ssize(tokens));
  }
  const auto [indices, shape] = SparseFromSplits(std::span(&splits, 1), {});
  r.set_output(0, indices);
  std::ranges::copy(tokens, r.Allocate(1, {std::ssize(tokens)}).mutable_data<std::string>());
  r.set_output(2, shape);
}

// Every byte of the delimiter splits. With none, every byte is a token.
Kernel SplitAtBytesCpu(const PrepareContext& c) {
  return [skip_empty = c.attrs().Bool("skip_empty")](RunContext& r) {
    const auto& delimiters = r.input(1).scalar<std::string>();
    std::array<bool, 256> splits{};
    for (const unsigned char byte : delimiters) splits[byte] = true;
    SplitRows(r, [&](std::string_view text, Tokens& tokens) {
      for (size_t i = 0; delimiters.empty() && i < text.size(); ++i) tokens.push_back(text.substr(i, 1));
      if (delimiters.empty() || text.empty()) return;
      for (size_t start = 0, i = 0; i <= text.size(); ++i) {
        if (i < text.size() && !splits[static_cast<unsigned char>(text[i])]) continue;
        if (i > start || !skip_empty) tokens.push_back(text.substr(start, i - start));
        start = i + 1;
      }
    });
  };
}

// Python's str.split, except that a maxsplit of 0 is no limit.
Kernel SplitAtTextCpu(const PrepareContext& c) {
  const int64_t given = c.attrs().Int("maxsplit");
  return [most = given > 0 ? given : std::numeric_limits<int64_t>::max()](RunContext& r) {
    const auto& separator = r.input(1).scalar<std::string>();
    SplitRows(r, [&](std::string_view text, Tokens& tokens) {
      for (int64_t made = 0;; ++made) {
        while (separator.empty() && !text.empty() && IsSpace(text.front())) text.remove_prefix(1);
        if (separator.empty() && text.empty()) return;
        const size_t end = made == most        ? text.size()
                           : separator.empty() ? std::ranges::find_if(text, IsSpace) - text.begin()
                                               : text.find(separator);
        tokens.push_back(text.substr(0, end));
        if (end >= text.size()) return;
        text.remove_prefix(end + separator.size());
      }
    });
  };
}

struct NGrams {
  std::string separator;
  std::string left_pad;
  std::string right_pad;
  std::vector<int64_t> widths;
  int64_t pad_width;  // Negative for as much as each width allows.
  bool keep_short;

  void AppendOfWidth(std::span<const std::string> tokens, int64_t width, std::vector<std::string>& grams) const {
    const int64_t padding = pad_width < 0 ? width - 1 : std::min(pad_width, width - 1);
    for (int64_t first = -padding; first + width <= std::ssize(tokens) + padding; ++first) {
      std::string& gram = grams.emplace_back();
      for (int64_t i = first; i < first + width; ++i) {
        if (i > first) gram += separator;
        gram += i < 0 ? left_pad : i < std::ssize(tokens) ? tokens[i] : right_pad;
      }
    }
  }

  void Append(std::span<const std::string> tokens, std::vector<std::string>& grams) const {
    const size_t before = grams.size();
    for (const int64_t width : widths) AppendOfWidth(tokens, width, grams);
    if (!keep_short || grams.size() > before || tokens.empty()) return;
    Require(pad_width >= 0, "pad_width cannot be negative when a short sequence is preserved");
    AppendOfWidth(tokens, std::ssize(tokens) + 2 * pad_width, grams);
  }
};

void InferNGrams(InferContext& c) {
  constexpr int64_t kWidest = 1 << 20;
  for (const int64_t width : c.attrs().Ints("ngram_widths"))
    Require(width > 0 && width <= kWidest, "an n-gram cannot have the width {}", width);
  Require(c.attrs().Int("pad_width") <= kWidest, "pad_width {} is past the limit of {}", c.attrs().Int("pad_width"),
          kWidest);
  c.ShapeOfRank(0, 1);
  c.set_shape(0, {kUnknownDim});
  c.set_shape(1, c.ShapeOfRank(1, 1));
}

Kernel NGramsCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  const NGrams maker{attrs.String("separator"),  attrs.String("left_pad"), attrs.String("right_pad"),
                     attrs.Ints("ngram_widths"), attrs.Int("pad_width"),   attrs.Bool("preserve_short_sequences")};
  return [maker](RunContext& r) {
    const auto tokens = r.input(0).values<std::string>();
    std::vector<std::string> grams;
    std::vector<int64_t> gram_splits(r.input(1).size());
    if (!gram_splits.empty()) {
      const RowSplits splits = CheckedSplits(r.input(1), std::ssize(tokens));
      for (size_t row = 1; row < splits.size() && !tokens.empty(); ++row) {
        maker.Append(tokens.subspan(splits[row - 1], splits[row] - splits[row - 1]), grams);
        gram_splits[row] = std::ssize(grams);
      }
    }
    r.set_output(0, Tensor::Vector(std::move(grams)));
    CastElements(Tensor::Vector(std::move(gram_splits)), r.output(1));
  };
}

constexpr OpDef kOps[] = {
    {.name = "StringJoin",
     .inputs = "inputs: N * string",
     .outputs = "output: string",
     .attrs = "N: int >= 0; separator: string = ''",
     .infer = InferJoin,
     .cpu = JoinCpu},
    {.name = "ReduceJoin",
     .inputs = "inputs: string; reduction_indices: int32",
     .outputs = "output: string",
     .attrs = "keep_dims: bool = false; separator: string = ''",
     .infer = InferReduceJoin,
     .cpu = ReduceJoinCpu},
    {.name = "UnsortedSegmentJoin",
     .inputs = "inputs: string; segment_ids: Tindices; num_segments: Tnumsegments",
     .outputs = "output: string",
     .attrs = "separator: string = ''; Tindices: {index}; Tnumsegments: {index} = int32",
     .infer = InferSegmentJoin,
     .cpu = SegmentJoinCpu},
    {.name = "StringSplit",
     .inputs = "input: string; delimiter: string",
     .outputs = "indices: int64; values: string; shape: int64",
     .attrs = "skip_empty: bool = true",
     .infer = InferSplit,
     .cpu = SplitAtBytesCpu,
     .traits = kGivesHits},
    {.name = "StringSplitV2",
     .inputs = "input: string; sep: string",
     .outputs = "indices: int64; values: string; shape: int64",
     .attrs = "maxsplit: int = -1",
     .infer = InferSplit,
     .cpu = SplitAtTextCpu,
     .traits = kGivesHits},
    {.name = "StringNGrams",
     .inputs = "data: string; data_splits: Tsplits",
     .outputs = "ngrams: string; ngrams_splits: Tsplits",
     .attrs = "separator: string; ngram_widths: list(int); left_pad: string; right_pad: string; pad_width: int; "
              "preserve_short_sequences: bool; Tsplits: {index} = int64",
     .infer = InferNGrams,
     .cpu = NGramsCpu},
};

}  // namespace

std::span<const OpDef> JoiningOps() { return kOps; }

}  // namespace tensorctl
