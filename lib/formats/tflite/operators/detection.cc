// From a detector's boxes and scores to its detections.
#include <algorithm>
#include <cmath>

#include "lib/formats/tflite/flex_buffer.h"
#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {
namespace {

// Anchors and offsets are each a centre's y and x, a height and a width. The result has two corners.
Expr DecodeBoxes(const Expr& offsets, const Expr& anchors, const FlexOptions& options) {
  const auto scaled = [&](int first, const char* along_y, const char* along_x) {
    return SliceAxis(offsets, 1, first, 2) /
           ConstantBeside(offsets, Tensor::Vector<float>({options[along_y].AsFloat(), options[along_x].AsFloat()}));
  };
  const Expr sizes = SliceAxis(anchors, 1, 2, 2);
  const Expr centres = scaled(0, "y_scale", "x_scale") * sizes + SliceAxis(anchors, 1, 0, 2);
  const Expr halves = Apply("Exp", {scaled(2, "h_scale", "w_scale")}) * sizes * 0.5;
  return Concat({centres - halves, centres + halves}, 1);
}

// Each box competes once, with its best class. It then fills a row for each of its `kept` best.
Exprs SuppressByBestClass(const Expr& boxes, const Expr& scores, const Exprs& limits, int64_t most, int64_t kept) {
  const Exprs chosen = ApplyAll(
      "NonMaxSuppressionV4", {boxes, Reduce("Max", scores, {1}, false), IntBeside(boxes, most), limits[0], limits[1]},
      {{"pad_to_max_output_size", true}});
  const Expr is_found = ExpandDims(Apply("Less", {CountTo(boxes, most), chosen[1]}), 1);
  const auto rows_of = [&](const Expr& x) { return Gather(x, chosen[0], 0); };
  const Exprs best = ApplyAll("TopKV2", {rows_of(scores), IntBeside(scores, kept)});
  return {Reshape(RepeatElements(Select(is_found, rows_of(boxes), 0), kept, 0), {1, most * kept, 4}),
          Reshape(Select(is_found, CastTo(best[1], DType::kFloat32), 0), {1, most * kept}),
          Reshape(Select(is_found, best[0], 0), {1, most * kept}), Reshape(chosen[1], {1})};
}

// Returns boxes, classes, scores and their count. The rows past the count are zeros.
Exprs LowerPostProcess(OperatorCall& call) {
  const FlexOptions options(call.custom_options());
  const int64_t most = options["max_detections"].AsInt32();
  const int64_t per_box = options["max_classes_per_detection"].AsInt32();
  const int64_t classes = options["num_classes"].AsInt32();
  Require(std::min({most, per_box, classes}) > 0,
          "max_detections, max_classes_per_detection and num_classes must be positive");
  const auto of_image = [&](int i) { return Squeeze(WithRank(call.Real(i), 3), 0); };
  const Expr boxes = DecodeBoxes(of_image(0), WithRank(call.Real(2), 2), options);
  const Expr with_background = of_image(1);
  const Expr scores = SliceAxis(with_background, 1, ExtentOf(with_background, 1) - classes, classes);
  // TensorFlow's ops drop a score that equals the threshold.
  const Exprs limits = {
      ScalarLike(boxes, options["nms_iou_threshold"].AsFloat()),
      ScalarLike(boxes, std::nextafter(options["nms_score_threshold"].AsFloat() - 1e-37F, -HUGE_VALF))};
  Exprs results;
  if (options["use_regular_nms"].AsBool()) {
    const int64_t per_class =
        options["detections_per_class"].IsNull() ? 100 : options["detections_per_class"].AsInt32();
    results = ApplyAll("CombinedNonMaxSuppression",
                       {Reshape(boxes, {1, -1, 1, 4}), ExpandDims(scores, 0), IntBeside(boxes, per_class),
                        IntBeside(boxes, most), limits[0], limits[1]},
                       {{"clip_boxes", false}});
    std::swap(results[1], results[2]);
  } else {
    results = SuppressByBestClass(boxes, scores, limits, most, std::min(per_box, classes));
  }
  for (int i = 0; i < 3; ++i)
    results[i] = PadAxes(results[i], 1, {0, Extent(most * per_box) - ExtentOf(results[i], 1)});
  results[3] = CastTo(results[3], DType::kFloat32);
  return results;
}

Exprs LowerSuppression(OperatorCall& call) {
  Exprs inputs = {call.Input(0), call.Input(1)};
  for (int i = 2; i < call.input_count(); ++i) inputs.push_back(call.Scalar(i));
  return ApplyAll(call.op(), inputs, {{"pad_to_max_output_size", true}});
}

constexpr OperatorDef kOps[] = {
    {"TFLite_Detection_PostProcess", LowerPostProcess},
    {"NON_MAX_SUPPRESSION_V4", LowerSuppression, "NonMaxSuppressionV4"},
    {"NON_MAX_SUPPRESSION_V5", LowerSuppression, "NonMaxSuppressionV5"},
};

}  // namespace

std::span<const OperatorDef> DetectionOperators() { return kOps; }

}  // namespace tensorctl::tflite
