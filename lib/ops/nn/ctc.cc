// Decoders for connectionist temporal classification. The logits are [time, batch, classes], and one class is the
// blank.
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "lib/base/cast.h"
#include "lib/ops/sparse/row_splits.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

double LogAdd(double a, double b) {
  if (a == kImpossible || b == kImpossible) return std::max(a, b);
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

struct Path {
  std::vector<int64_t> labels;
  double score = 0;
};

using Frames = std::vector<std::span<const double>>;

void InferDecoder(InferContext& c) {
  const Shape logits = c.ShapeOfRank(0, 3);
  Require(logits[0] != 0 && logits[2] != 0, "inputs has shape {}, and so no steps or no classes", logits);
  const int paths = c.num_outputs() / 3;
  for (int i = 0; i < paths; ++i) SetSparseOutput(c, i, {.rank = 2}, paths);
  c.set_shape(3 * paths,
              {MergeDims(logits[1], c.ShapeOfRank(1, 1)[0], "the batch sizes of inputs and sequence_length"), paths});
}

// `decode` gives as many paths as the op has outputs for.
void DecodeBatch(RunContext& r, FunctionRef<std::vector<Path>(const Frames&)> decode) {
  const Tensor logits = Cast(r.input(0), DType::kFloat64);
  const int64_t batch = logits.dim(1);
  const int64_t classes = logits.dim(2);
  std::vector<std::vector<Path>> decoded(batch);
  ParallelTasks(batch, [&](int64_t row) {
    const int32_t length = r.input(1).data<int32_t>()[row];
    Require(length <= logits.dim(0), "sequence_length[{}] is {}, but inputs has {} steps", row, length, logits.dim(0));
    Frames frames;
    for (int64_t step = 0; step < length; ++step)
      frames.push_back(logits.values<double>().subspan((step * batch + row) * classes, classes));
    decoded[row] = decode(frames);
  });
  const int paths = r.num_outputs() / 3;
  std::vector<double> scores(batch * paths);
  for (int k = 0; k < paths; ++k) {
    RowSplits splits = {0};
    std::vector<int64_t> labels;
    for (int64_t row = 0; row < batch; ++row) {
      labels.insert(labels.end(), decoded[row][k].labels.begin(), decoded[row][k].labels.end());
      splits.push_back(std::ssize(labels));
      scores[row * paths + k] = decoded[row][k].score;
    }
    const auto [indices, shape] = SparseFromSplits(std::span(&splits, 1), {});
    Sparse{indices, Tensor::Vector(std::move(labels)), DenseShapeOf(shape)}.SetOutput(r, k, paths);
  }
  CastElements(Tensor::Vector(std::move(scores)), r.output(3 * paths));
}

Kernel GreedyCpu(const PrepareContext& c) {
  const int64_t classes = c.shape(0)[2];
  const int64_t given = c.attrs().Int("blank_index");
  Require(given >= -classes && given < classes, "blank_index is {}, but there are {} classes", given, classes);
  return [blank = (given + classes) % classes, merge = c.attrs().Bool("merge_repeated")](RunContext& r) {
    DecodeBatch(r, [&](const Frames& frames) {
      Path path;
      int64_t previous = -1;
      for (const std::span<const double> frame : frames) {
        const int64_t best = std::ranges::max_element(frame) - frame.begin();
        path.score -= frame[best];
        if (best != blank && !(merge && best == previous)) path.labels.push_back(best);
        previous = best;
      }
      return std::vector{path};
    });
  };
}

// Prefix beam search (Graves, 2008) over a tree of label sequences. The blank is the last class.
class BeamSearch {
 public:
  explicit BeamSearch(size_t width) : width_(width), prefixes_{{.now = {0, 0, kImpossible}}}, beam_{{0, 0}} {}

  void Step(std::span<const double> logits) {
    double norm = kImpossible;
    for (const double logit : logits) norm = LogAdd(norm, logit);
    Require(std::isfinite(norm), "the logits of a step are not finite");
    const Beam parents = std::exchange(beam_, {});
    for (const auto& [cost, id] : parents) prefixes_[id].before = prefixes_[id].now;
    for (const auto& [cost, id] : parents) {
      Prefix& prefix = prefixes_[id];
      if (id != 0) {
        if (IsActive(prefix.parent)) prefix.now.label = LogAdd(prefix.now.label, Entering(prefix.parent, prefix.label));
        prefix.now.label += logits[prefix.label] - norm;
      }
      prefix.now.blank = prefix.before.total + logits.back() - norm;
      prefix.now.total = LogAdd(prefix.now.blank, prefix.now.label);
      beam_.emplace(-prefix.now.total, id);
    }
    for (const auto& [cost, id] : parents) {
      if (!Qualifies(prefixes_[id].before.total)) continue;
      for (int64_t label = 0; label + 1 < std::ssize(logits); ++label)
        Extend(id, label, logits[label] - norm + Entering(id, label));
    }
  }

  std::vector<Path> Best(size_t count, bool merge) const {
    Require(count <= beam_.size(), "{} paths are asked for, but the beam holds {}", count, beam_.size());
    std::vector<Path> paths;
    for (auto entry = beam_.begin(); paths.size() < count; ++entry) {
      Path& path = paths.emplace_back(Path{.score = -entry->first});
      for (int64_t id = entry->second; id != 0; id = prefixes_[id].parent) path.labels.push_back(prefixes_[id].label);
      std::ranges::reverse(path.labels);
      if (merge) path.labels.erase(std::unique(path.labels.begin(), path.labels.end()), path.labels.end());
    }
    return paths;
  }

 private:
  // Logarithms of the probability of a prefix: in all, ending in a blank, and ending in its label.
  struct Odds {
    double total = kImpossible;
    double blank = kImpossible;
    double label = kImpossible;
  };
  struct Prefix {
    int64_t parent = 0;
    int64_t label = -1;
    Odds before;
    Odds now;
  };
  using Beam = std::set<std::pair<double, int64_t>>;  // The negated total, so the best is first, and the prefix.

  bool IsActive(int64_t id) const { return prefixes_[id].now.total != kImpossible; }
  bool Qualifies(double total) const {
    return total > kImpossible && (beam_.size() < width_ || total > -beam_.rbegin()->first);
  }

  // A label that repeats its parent's needs a blank between them.
  double Entering(int64_t parent, int64_t label) const {
    return label == prefixes_[parent].label ? prefixes_[parent].before.blank : prefixes_[parent].before.total;
  }

  void Extend(int64_t parent, int64_t label, double total) {
    if (!Qualifies(total)) {
      // As in TensorFlow, a child that this step has pushed out of the beam then has no children of its own.
      const auto child = children_.find({parent, label});
      if (child != children_.end() && !IsActive(child->second)) prefixes_[child->second].before = {};
      return;
    }
    const auto [child, is_new] = children_.try_emplace({parent, label}, std::ssize(prefixes_));
    if (is_new) prefixes_.push_back({parent, label});
    if (IsActive(child->second)) return;
    if (beam_.size() == width_) prefixes_[beam_.extract(std::prev(beam_.end())).value().second].now = {};
    prefixes_[child->second].now = {total, kImpossible, total};
    beam_.emplace(-total, child->second);
  }

  size_t width_;
  std::vector<Prefix> prefixes_;  // The first is the empty one.
  std::map<std::pair<int64_t, int64_t>, int64_t> children_;
  Beam beam_;
};

Kernel BeamSearchCpu(const PrepareContext& c) {
  return [width = c.attrs().Int("beam_width"), merge = c.attrs().Bool("merge_repeated")](RunContext& r) {
    DecodeBatch(r, [&](const Frames& frames) {
      BeamSearch search(width);
      for (const std::span<const double> frame : frames) search.Step(frame);
      return search.Best(r.num_outputs() / 3, merge);
    });
  };
}

constexpr OpDef kOps[] = {
    {.name = "CTCGreedyDecoder",
     .inputs = "inputs: T; sequence_length: int32",
     .outputs = "decoded_indices: int64; decoded_values: int64; decoded_shape: int64; log_probability: T",
     .attrs = "merge_repeated: bool = false; blank_index: int = -1; T: {float32, float64} = float32",
     .infer = InferDecoder,
     .cpu = GreedyCpu},
    {.name = "CTCBeamSearchDecoder",
     .inputs = "inputs: T; sequence_length: int32",
     .outputs = "decoded_indices: top_paths * int64; decoded_values: top_paths * int64; decoded_shape: top_paths * "
                "int64; log_probability: T",
     .attrs = "beam_width: int >= 1; top_paths: int >= 1; merge_repeated: bool = true; T: {float32, float64} = float32",
     .infer = InferDecoder,
     .cpu = BeamSearchCpu},
};

}  // namespace

std::span<const OpDef> CtcOps() { return kOps; }

}  // namespace tensorctl
