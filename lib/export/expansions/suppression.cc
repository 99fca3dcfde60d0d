// Non-maximum suppression of a detector's boxes.
#include <limits>

#include "lib/export/expansions/expansion.h"
#include "lib/export/target.h"

namespace tensorctl::exporter {
namespace {

// All forms become version 3, whose result is just the boxes that are kept.
Exprs ExpandSuppression(ExpansionCall& call) {
  const auto number = [&](float value) { return call.Constant(Tensor::Scalar(value)); };
  if (call.input_count() > 5 && call.NumberAt(5) != 0) FailUnsupported("soft suppression cannot be written");
  RequireFloats(call[0]);
  const Expr kept =
      Apply("NonMaxSuppressionV3",
            {call[0], call[1], call[2], call.input_count() > 3 ? call[3] : number(call.attrs().Float("iou_threshold")),
             call.input_count() > 4 ? call[4] : number(std::numeric_limits<float>::lowest())});
  if (call.output_count() == 1) return {kept};
  const Extent count = ExtentOf(kept, 0);
  Exprs results = {kept};
  if (call.output_count() == 3) results.push_back(Gather(call[1], kept, 0));
  for (Expr& result : results) {
    if (call.attrs().Bool("pad_to_max_output_size"))
      result = WithShape(PadAxes(result, 0, {0, Extent(call[2]) - count}), call.out().shape);
  }
  results.push_back(count.Beside(kept));
  return results;
}

// TFLite's operator takes equal scores in any order, keeps a box without area again and again, and drops one whose
// overlap just equals the threshold. So it gets ranks for scores, and in the place of such boxes some that touch
// nothing.
Exprs ExpandToPaddedSuppression(ExpansionCall& call) {
  const Expr count = ExtentOf(call[1], 0).Beside(call[1]);
  const Exprs best = ApplyAll("TopKV2", {WithRank(call[1], 1), count});
  const Expr boxes = Gather(WithShape(call[0], {kUnknownDim, 4}), best[1], 0);
  const Expr places = CastTo(CountTo(count, count), DType::kFloat32);
  const Expr ranks = Select(Apply("Greater", {best[0], call[4]}), CastTo(count, DType::kFloat32) - places, 0);
  const Expr sides = SliceAxis(boxes, 1, 2, 2) - SliceAxis(boxes, 1, 0, 2);
  const Expr has_area = ApplyWith("NotEqual", SliceAxis(sides, 1, 0, 1) * SliceAxis(sides, 1, 1, 1), 0);
  constexpr float kFarAway = -0x1p22F;
  const Expr apart = ExpandDims(places, 1) * -2 + call.Constant(Tensor::Vector<float>({kFarAway, 0, kFarAway + 1, 1}));
  const Expr threshold = ApplyWith("Minimum", call[3] * (1 + 0x1p-23) + std::numeric_limits<float>::min(), 1);
  const Exprs kept =
      ApplyAll("NonMaxSuppressionV4", {Select(has_area, boxes, apart), ranks, call[2], threshold, ScalarLike(ranks, 0)},
               {{"pad_to_max_output_size", true}, {std::string(kMendedAttr), true}});
  return {Gather(best[1], SliceAxis(kept[0], 0, 0, kept[1]), 0)};
}

// A row for each image and class: the boxes that suppression keeps, and then -1. `boxes` has a row for each of those
// too, or one for every `sharing` of them.
Expr SuppressEachRow(const ExpansionCall& call, const Expr& boxes, const Extent& sharing, const Expr& scores,
                     int64_t most) {
  const Extent rows = ExtentOf(scores, 0);
  Expr first = IntBeside(scores, 0);
  Expr none = Filled(scores, {rows, most}, DType::kInt32, -1);
  for (Expr* initial : {&first, &none}) initial->info = {initial->dtype(), initial->shape()};
  const auto goes_on = [&](const BuiltTensors& values) -> BuiltTensors {
    const Expr row(call.builder, values[0]);
    return {Apply("Less", {row, rows.Beside(row)})};
  };
  const auto step = [&](const BuiltTensors& values) -> BuiltTensors {
    const Expr row(call.builder, values[0]);
    const Expr kept = Apply("NonMaxSuppressionV3", {Gather(boxes, (Extent(row) / sharing).Beside(row), 0),
                                                    Gather(scores, row, 0), IntBeside(row, most), call[4], call[5]});
    // Padding an empty tensor is where the runtimes differ.
    const Expr padded = SliceAxis(Concat({kept, Filled(row, {most}, DType::kInt32, -1)}, 0), 0, 0, most);
    return {row + 1, Apply("TensorScatterUpdate",
                           {{call.builder, values[1]}, Reshape(row, {1, 1}), Reshape(padded, {1, most})})};
  };
  return {call.builder, call.builder.AddWhile("classes", {first, none}, goes_on, step)[1]};
}

Exprs ExpandCombinedSuppression(ExpansionCall& call) {
  const int64_t size = call.out(1).shape[1];
  const int64_t classes = call.rank(1) == 3 ? call.shape(1)[2] : kUnknownDim;
  const int64_t kinds = call.rank(0) == 4 ? call.shape(0)[2] : kUnknownDim;
  const int64_t most = std::min(call.IntsAt(2)[0], size);
  if (most < 1 || classes < 1 || kinds < 1) FailUnsupported("its numbers of classes and of results must be known");
  const Extent count = ExtentOf(call[1], 1);
  const Expr boxes = Reshape(Transpose(call[0], {0, 2, 1, 3}), {-1, count, 4});
  const Expr scores = Reshape(Transpose(call[1], {0, 2, 1}), {-1, count});
  const int64_t sharing = classes / kinds;
  const Expr kept = SuppressEachRow(call, boxes, sharing, scores, most);

  // From here on a candidate is its place in `kept`.
  const Expr rows = ExpandDims(CountTo(scores, ExtentOf(scores, 0)), 1);
  const Expr clamped = ApplyWith("Maximum", kept, 0);
  constexpr double kNoScore = -std::numeric_limits<double>::infinity();
  const Expr kept_scores = Select(ApplyWith("GreaterEqual", kept, 0),
                                  Gather(Reshape(scores, {-1}), rows * count.Beside(rows) + clamped, 0), kNoScore);
  const int64_t found = std::min(size, classes * most);
  const Exprs best = ApplyAll("TopKV2", {Reshape(kept_scores, {-1, classes * most}), IntBeside(scores, found)});
  const Expr places =
      ExpandDims(CountTo(scores, ExtentOf(call[1], 0)), 1) * IntBeside(scores, classes * most) + best[1];
  const Expr box_numbers = Apply("FloorDiv", {rows, IntBeside(rows, sharing)}) * count.Beside(rows) + clamped;
  Expr best_boxes = Gather(Reshape(boxes, {-1, 4}), Gather(Reshape(box_numbers, {-1}), places, 0), 0);
  if (call.attrs().Bool("clip_boxes")) best_boxes = Clip(best_boxes, 0, 1);
  const Expr is_valid = ApplyWith("Greater", best[0], kNoScore);
  const Expr labels = CastTo(Apply("FloorDiv", {best[1], IntBeside(scores, most)}), DType::kFloat32);
  Exprs results = {Select(ExpandDims(is_valid, 2), best_boxes, 0), Select(is_valid, best[0], 0),
                   Select(is_valid, labels, 0)};
  for (Expr& result : results) result = PadAxes(result, 1, {0, size - found});
  results.push_back(Reduce("Sum", CastTo(is_valid, DType::kInt32), {1}, false));
  return results;
}

constexpr Expansion kOps[] = {
    {"NonMaxSuppression", ExpandSuppression},           {"NonMaxSuppressionV2", ExpandSuppression},
    {"NonMaxSuppressionV3", ExpandToPaddedSuppression}, {"NonMaxSuppressionV4", ExpandSuppression},
    {"NonMaxSuppressionV5", ExpandSuppression},         {"CombinedNonMaxSuppression", ExpandCombinedSuppression},
};

}  // namespace

std::span<const Expansion> SuppressionExpansions() { return kOps; }

}  // namespace tensorctl::exporter
