// MediaPipe's custom ops that look again at the region around some landmarks. A region is a 4x4 matrix, which takes a
// point (x, y, 0, 1) of the crop to its place in the picture.
#include "lib/formats/tflite/flex_buffer.h"
#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {
namespace {

void RequireSecondVersion(const OperatorCall& call) {
  const int version = call.lowering().file.VersionOf(call.stored());
  if (version != 2) FailUnsupported("version {} of it is not supported", version);
}

// Width and height.
Ints CropSizeOf(const FlexOptions& options) {
  const Ints size = {options["output_width"].AsInt32(), options["output_height"].AsInt32()};
  Require(size[0] > 0 && size[1] > 0, "its result is {} by {}", size[0], size[1]);
  return size;
}

Expr Floats(const Expr& beside, const std::vector<float>& values) {
  return ConstantBeside(beside, Tensor::Vector(values));
}

// `points` has a row of x and y for each.
Expr InPicture(const Expr& points, const Expr& region) {
  const Expr rows = SliceAxis(Reshape(region, {4, 4}), 0, 0, 2);
  return Apply("MatMul", {points, SliceAxis(rows, 1, 0, 2)}, {{"transpose_b", true}}) +
         Reshape(SliceAxis(rows, 1, 3, 1), {2});
}

// The smallest box around a subset, turned so that two of the landmarks lie at the given angle, and then enlarged.
Exprs LowerRegionOfLandmarks(OperatorCall& call) {
  RequireSecondVersion(call);
  const FlexOptions options(call.custom_options());
  const Ints size = CropSizeOf(options);
  const Expr points = SliceAxis(Reshape(call.Real(0), {-1, 3}), 1, 0, 2);
  const auto point = [&](const char* key) { return Gather(points, IntBeside(points, options[key].AsInt32()), 0); };
  const Exprs line = Split(point("right_rotation_idx") - point("left_rotation_idx"), 2, 0);
  const Expr angle = Apply("Atan2", {line[1], line[0]}) - options["target_rotation_radians"].AsDouble();
  const Expr cos = Apply("Cos", {angle});
  const Expr sin = Apply("Sin", {angle});
  const Expr turn = Reshape(Concat({cos, sin * -1, sin, cos}, 0), {2, 2});

  const flexbuffers::TypedVector listed = options["subset_idxs"].AsTypedVector();
  Require(listed.size() > 0, "it lists no landmarks");
  Ints subset(listed.size());
  for (size_t i = 0; i < subset.size(); ++i) subset[i] = listed[i].AsInt32();
  const Expr upright = Apply("MatMul", {Gather(points, IntsBeside(points, subset), 0), turn});
  const Expr low = Reduce("Min", upright, {0}, false);
  const Expr high = Reduce("Max", upright, {0}, false);
  const Expr box = (high - low) * Floats(points, {options["scale_x"].AsFloat(), options["scale_y"].AsFloat()});
  const Expr corner = Apply("MatMul", {turn, Reshape((low + high - box) / 2, {2, 1})});
  const Expr steps = turn * (box / CastTo(IntsBeside(points, size), DType::kFloat32));
  const Expr rows = Reshape(Concat({PadAxes(steps, 1, {0, 1}), corner}, 1), {-1});
  return {Reshape(Concat({rows, Floats(points, {0, 0, 1, 0, 0, 0, 0, 1})}, 0), {1, 4, 4})};
}

// Bilinear, between the centres of pixels. What lies outside the outermost centres is 0.
Exprs LowerCropOfRegion(OperatorCall& call) {
  RequireSecondVersion(call);
  const Ints size = CropSizeOf(FlexOptions(call.custom_options()));
  const Expr picture = Squeeze(WithRank(call.Real(0), 4), 0);
  const Extents all = ExtentsOf(picture);
  const Expr index = ExpandDims(CountTo(picture, Extent(size[0]) * size[1]), 1);
  const Expr grid = Concat({ApplyWith("FloorMod", index, static_cast<double>(size[0])),
                            ApplyWith("FloorDiv", index, static_cast<double>(size[0]))},
                           1);
  const Expr places = InPicture(CastTo(grid, DType::kFloat32) + 0.5, call.Real(1)) - 0.5;
  const Expr last = CastTo(VectorOf(picture, {all[1] - 1, all[0] - 1}), DType::kFloat32);
  const Expr fits = Apply("LogicalAnd", {ApplyWith("GreaterEqual", places, 0), Apply("LessEqual", {places, last})});
  const Expr inside = Select(fits, places, 0);
  const Expr first = Apply("Floor", {inside});
  const Exprs shares = Split(inside - first, 2, 1);
  const auto pixels = [&](float right, float down) {
    const Expr place = Apply("Minimum", {first + Floats(picture, {right, down}), last});
    return Apply("GatherNd", {picture, Reverse(CastTo(place, DType::kInt32), {1})});
  };
  const auto blend = [](const Expr& a, const Expr& b, const Expr& share) { return a + (b - a) * share; };
  const Expr values =
      blend(blend(pixels(0, 0), pixels(1, 0), shares[0]), blend(pixels(0, 1), pixels(1, 1), shares[0]), shares[1]);
  return {Reshape(Select(Reduce("All", fits, {1}, true), values, 0), {1, size[1], size[0], all[2]})};
}

// A third coordinate stays as it is.
Exprs LowerLandmarksInPicture(OperatorCall& call) {
  RequireSecondVersion(call);
  const Expr x = call.Real(0);
  const Expr points = Reshape(x, {-1, ExtentOf(x, -1)});
  const Expr moved = InPicture(SliceAxis(points, 1, 0, 2), call.Real(1));
  return {Reshape(Concat({moved, SliceAxis(points, 1, 2, -1)}, 1), ExtentsOf(x))};
}

constexpr OperatorDef kOps[] = {
    {"Landmarks2TransformMatrix", LowerRegionOfLandmarks},
    {"TransformTensorBilinear", LowerCropOfRegion},
    {"TransformLandmarks", LowerLandmarksInPicture},
};

}  // namespace

std::span<const OperatorDef> LandmarkOperators() { return kOps; }

}  // namespace tensorctl::tflite
