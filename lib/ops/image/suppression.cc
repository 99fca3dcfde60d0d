// Non-max suppression. A box is [y1, x1, y2, x2], with either pair of opposite corners.
#include <cmath>
#include <limits>

#include "lib/ops/op.h"

namespace tensorctl {
namespace {

struct Box {
  float top, left, bottom, right, area;

  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}

  float IntersectionOverUnion(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (height <= 0 || width <= 0) return 0;
    return height * width / (area + other.area - height * width);
  }
};

struct Candidate {
  float score;
  int32_t index;
  int32_t compared = 0;  // How many of the chosen boxes have had their effect on the score.

  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

struct Limits {
  int64_t count;
  float overlap;
  float score = std::numeric_limits<float>::lowest();
  float sigma = 0;  // If positive, overlap lowers a score and does not remove the box.
};

// `overlap(index, j)` compares a candidate with the j-th chosen box; `choose(index)` announces each choice.
// A heap sorts only as many candidates as are looked at.
template <class Overlap, class Choose>
std::vector<Candidate> Suppress(const float* scores, int64_t count, int64_t stride, const Limits& limits,
                                Overlap overlap, Choose choose) {
  std::vector<Candidate> heap;
  for (int32_t i = 0; i < count; ++i) {
    if (scores[i * stride] > limits.score) heap.push_back({scores[i * stride], i});
  }
  std::make_heap(heap.begin(), heap.end());
  std::vector<Candidate> chosen;
  while (std::ssize(chosen) < limits.count && !heap.empty()) {
    std::pop_heap(heap.begin(), heap.end());
    Candidate next = heap.back();
    heap.pop_back();
    const float score_before = next.score;
    bool removed = false;
    for (int64_t j = std::ssize(chosen) - 1; j >= next.compared && !removed; --j) {
      const float similarity = overlap(next.index, j);
      if (limits.sigma > 0 && similarity != 0) next.score *= std::exp(-0.5F / limits.sigma * similarity * similarity);
      removed = limits.sigma > 0 ? !(next.score > limits.score) : similarity > limits.overlap;
    }
    if (removed) continue;
    next.compared = static_cast<int32_t>(chosen.size());
    if (next.score == score_before) {
      chosen.push_back(next);
      choose(next.index);
    } else {
      heap.push_back(next);
      std::push_heap(heap.begin(), heap.end());
    }
  }
  return chosen;
}

std::vector<Candidate> SuppressBoxes(const float* boxes, int64_t box_stride, const float* scores, int64_t score_stride,
                                     int64_t count, const Limits& limits) {
  Require(limits.overlap >= 0 && limits.overlap <= 1, "iou_threshold is {}, but must be from 0 to 1", limits.overlap);
  std::vector<Box> kept;
  return Suppress(
      scores, count, score_stride, limits,
      [&](int32_t index, int64_t j) { return Box(boxes + index * box_stride).IntersectionOverUnion(kept[j]); },
      [&](int32_t index) { kept.emplace_back(boxes + index * box_stride); });
}

bool IsPadded(const NodeContext& c) {
  const bool* padded = c.attrs().FindAs<bool>("pad_to_max_output_size");
  return padded != nullptr && *padded;
}

// The variant is the op's version, or 0 for the one that is given overlaps.
void InferSuppression(InferContext& c) {
  const Shape boxes = c.ShapeOfRank(0, 2);
  const int64_t count = MergeDims(boxes[0], c.ShapeOfRank(1, 1)[0], "the numbers of boxes and scores");
  Require(Compatible(boxes[1], c.op().variant == 0 ? count : 4), "{} has shape {}, but must be [n,{}]", c.InputName(0),
          boxes, c.op().variant == 0 ? "n" : "4");
  for (int i = 2; i < c.num_inputs(); ++i) c.RequireScalar(i);
  const Shape selected = IsPadded(c) ? c.ShapeFromValue(2) : Shape::Unknown();
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, {selected[0]});
  if (c.num_outputs() > 1) c.set_shape(c.num_outputs() - 1, {});
}

Kernel SuppressionCpu(const PrepareContext& c) {
  const int version = c.op().variant;
  return [version, padded = IsPadded(c), overlap = version == 1 ? c.attrs().Float("iou_threshold") : 0](RunContext& r) {
    Limits limits{r.input(2).ToInt(), r.num_inputs() > 3 ? r.input(3).scalar<float>() : overlap};
    if (r.num_inputs() > 4) limits.score = r.input(4).scalar<float>();
    if (r.num_inputs() > 5) limits.sigma = r.input(5).scalar<float>();
    Require(limits.count >= 0, "max_output_size is {}, but cannot be negative", limits.count);
    Require(limits.sigma >= 0, "soft_nms_sigma is {}, but cannot be negative", limits.sigma);
    const auto* boxes = r.input(0).data<float>();
    const auto* scores = r.input(1).data<float>();
    const int64_t count = r.input(1).size();
    std::vector<int32_t> kept;
    std::vector<Candidate> chosen =
        version != 0
            ? SuppressBoxes(boxes, 4, scores, 1, count, limits)
            : Suppress(
                  scores, count, 1, limits, [&](int32_t index, int64_t j) { return boxes[index * count + kept[j]]; },
                  [&](int32_t index) { kept.push_back(index); });
    if (r.num_outputs() > 1)
      *r.output(r.num_outputs() - 1).mutable_data<int32_t>() = static_cast<int32_t>(chosen.size());
    if (padded) chosen.resize(limits.count);
    std::ranges::transform(chosen, r.Allocate(0, {std::ssize(chosen)}).mutable_data<int32_t>(), &Candidate::index);
    if (version == 5)
      std::ranges::transform(chosen, r.Allocate(1, {std::ssize(chosen)}).mutable_data<float>(), &Candidate::score);
  };
}

void InferCombined(InferContext& c) {
  const Shape boxes = c.ShapeOfRank(0, 4);
  const Shape scores = c.ShapeOfRank(1, 3);
  Require(Compatible(boxes.Slice(0, 2), scores.Slice(0, 2)) && Compatible(boxes[3], 4) &&
              (boxes[2] == 1 || Compatible(boxes[2], scores[2])),
          "boxes is {} and scores is {}, but they must be [batch,n,1 or classes,4] and [batch,n,classes]", boxes,
          scores);
  for (int i = 2; i < c.num_inputs(); ++i) c.RequireScalar(i);
  const int64_t batch = MergeDims(boxes[0], scores[0], "batch sizes");
  int64_t size = c.ShapeFromValue(3)[0];
  Require(size != 0, "max_total_size must be positive");
  if (c.attrs().Bool("pad_per_class")) size = std::min(size, MultiplyDims(c.ShapeFromValue(2)[0], scores[2]));
  c.set_shape(0, {batch, size, 4});
  c.set_shape(1, {batch, size});
  c.set_shape(2, {batch, size});
  c.set_shape(3, {batch});
}

Kernel CombinedCpu(const PrepareContext& c) {
  return [clip = c.attrs().Bool("clip_boxes")](RunContext& r) {
    const Tensor& boxes = r.input(0);
    const int64_t count = boxes.dim(1);
    const int64_t classes = r.input(1).dim(2);
    const int64_t box_stride = boxes.dim(2) * 4;
    const Limits limits{r.input(2).ToInt(), r.input(4).scalar<float>(), r.input(5).scalar<float>()};
    Require(limits.count > 0, "max_output_size_per_class is {}, but must be positive", limits.count);
    const auto boxes_of = [&](int64_t image, int64_t label) {
      return boxes.data<float>() + image * count * box_stride + (boxes.dim(2) == 1 ? 0 : label * 4);
    };
    std::vector<std::vector<Candidate>> chosen(boxes.dim(0) * classes);
    ParallelFor(std::ssize(chosen), 20.0 * count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const float* scores = r.input(1).data<float>() + i / classes * count * classes + i % classes;
        chosen[i] = SuppressBoxes(boxes_of(i / classes, i % classes), box_stride, scores, classes, count, limits);
      }
    });
    for (int i = 0; i < 3; ++i) ClearElements(r.output(i));
    const int64_t size = r.output(1).dim(1);
    for (int64_t image = 0; image < boxes.dim(0); ++image) {
      std::vector<std::pair<Candidate, int64_t>> found;
      for (int64_t label = 0; label < classes; ++label) {
        for (const Candidate& candidate : chosen[image * classes + label]) found.emplace_back(candidate, label);
      }
      std::stable_sort(found.begin(), found.end(),
                       [](const auto& a, const auto& b) { return a.first.score > b.first.score; });
      const int64_t valid = std::min(size, std::ssize(found));
      r.output(3).mutable_data<int32_t>()[image] = static_cast<int32_t>(valid);
      for (int64_t i = 0; i < valid; ++i) {
        const auto& [candidate, label] = found[i];
        const float* box = boxes_of(image, label) + candidate.index * box_stride;
        const int64_t at = image * size + i;
        for (int k = 0; k < 4; ++k)
          r.output(0).mutable_data<float>()[at * 4 + k] = clip ? std::clamp(box[k], 0.0F, 1.0F) : box[k];
        r.output(1).mutable_data<float>()[at] = candidate.score;
        r.output(2).mutable_data<float>()[at] = static_cast<float>(label);
      }
    }
  };
}

constexpr OpDef kOps[] = {
    {.name = "NonMaxSuppressionWithOverlaps",
     .inputs = "overlaps: float32; scores: float32; max_output_size: int32; overlap_threshold: float32; "
               "score_threshold: float32",
     .outputs = "selected_indices: int32",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kGivesHits},
    {.name = "NonMaxSuppression",
     .inputs = "boxes: float32; scores: float32; max_output_size: int32",
     .outputs = "selected_indices: int32",
     .attrs = "iou_threshold: float = 0.5",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kGivesHits,
     .variant = 1},
    {.name = "NonMaxSuppressionV2",
     .inputs = "boxes: T; scores: T; max_output_size: int32; iou_threshold: T_threshold",
     .outputs = "selected_indices: int32",
     .attrs = "T: {float16, float32} = float32; T_threshold: {float16, float32} = float32",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kWidensHalves | kGivesHits,
     .variant = 2},
    {.name = "NonMaxSuppressionV3",
     .inputs = "boxes: T; scores: T; max_output_size: int32; iou_threshold: T_threshold; score_threshold: T_threshold",
     .outputs = "selected_indices: int32",
     .attrs = "T: {float16, float32} = float32; T_threshold: {float16, float32} = float32",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kWidensHalves | kGivesHits,
     .variant = 3},
    {.name = "NonMaxSuppressionV4",
     .inputs = "boxes: T; scores: T; max_output_size: int32; iou_threshold: T_threshold; score_threshold: T_threshold",
     .outputs = "selected_indices: int32; valid_outputs: int32",
     .attrs = "T: {float16, float32} = float32; T_threshold: {float16, float32} = float32; pad_to_max_output_size: "
              "bool = false",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kWidensHalves | kGivesHits,
     .variant = 4},
    {.name = "NonMaxSuppressionV5",
     .inputs = "boxes: T; scores: T; max_output_size: int32; iou_threshold: T; score_threshold: T; soft_nms_sigma: T",
     .outputs = "selected_indices: int32; selected_scores: T; valid_outputs: int32",
     .attrs = "T: {float16, float32} = float32; pad_to_max_output_size: bool = false",
     .infer = InferSuppression,
     .cpu = SuppressionCpu,
     .traits = kWidensHalves | kGivesHits,
     .variant = 5},
    {.name = "CombinedNonMaxSuppression",
     .inputs = "boxes: float32; scores: float32; max_output_size_per_class: int32; max_total_size: int32; "
               "iou_threshold: float32; score_threshold: float32",
     .outputs = "nmsed_boxes: float32; nmsed_scores: float32; nmsed_classes: float32; valid_detections: int32",
     .attrs = "pad_per_class: bool = false; clip_boxes: bool = true",
     .infer = InferCombined,
     .cpu = CombinedCpu},
};

}  // namespace

std::span<const OpDef> SuppressionOps() { return kOps; }

}  // namespace tensorctl
