// Ops on the rows and columns of images.
#include "lib/export/expansions/expansion.h"

namespace tensorctl::exporter {
namespace {

Expr AsFloat(const Extent& extent, const Expr& beside) { return CastTo(extent.Beside(beside), DType::kFloat32); }

// Each spatial axis is split in two, and the lesser parts join the batch.
Expr SpaceToBatch(const Expr& x, const Ints& block, const Expr& paddings, const Shape& result) {
  const int count = static_cast<int>(block.size());
  Extents amounts;
  for (int k = 0; k < 2 * count; ++k) amounts.push_back(ElementOf(paddings, k));
  const Extents given = ExtentsOf(x);
  Extents split = {given[0]};
  Extents merged = {given[0]};
  Ints order;
  for (int k = 0; k < count; ++k) {
    merged[0] = merged[0] * block[k];
    merged.push_back((given[k + 1] + amounts[2 * k] + amounts[2 * k + 1]) / block[k]);
    split.insert(split.end(), {merged.back(), block[k]});
    order.push_back(2 * k + 2);
  }
  order.push_back(0);
  for (int k = 0; k < count; ++k) order.push_back(2 * k + 1);
  for (int axis = count + 1; axis < x.rank(); ++axis) {
    order.push_back(std::ssize(split));
    split.push_back(given[axis]);
    merged.push_back(given[axis]);
  }
  return WithShape(Reshape(Transpose(Reshape(PadAxes(x, 1, amounts), split), order), merged), result);
}

Expr BatchToSpace(const Expr& x, const Ints& block, const Expr& crops, const Shape& result) {
  const int count = static_cast<int>(block.size());
  const Extents given = ExtentsOf(x);
  Extents split(block.begin(), block.end());
  Extents merged = given;
  merged[0] = given[0] / Shape(block).size();
  split.insert(split.end(), merged.begin(), merged.end());
  Ints order = {count};
  for (int k = 0; k < count; ++k) {
    order.insert(order.end(), {count + 1 + k, k});
    merged[k + 1] = merged[k + 1] * block[k];
  }
  for (const int64_t axis : AxesFrom(2 * count + 1, count + x.rank())) order.push_back(axis);
  Expr image = Reshape(Transpose(Reshape(x, split), order), merged);
  for (int k = 0; k < count; ++k) {
    const Extent before = ElementOf(crops, 2 * k);
    const Extent after = ElementOf(crops, 2 * k + 1);
    if (before.known != 0 || after.known != 0) image = SliceAxis(image, k + 1, before, merged[k + 1] - before - after);
  }
  return WithShape(image, result);
}

template <Expr (*kMove)(const Expr&, const Ints&, const Expr&, const Shape&)>
Exprs ExpandBlocks(ExpansionCall& call) {
  return {kMove(call[0], call.IntsAt(1), call[2], call.out().shape)};
}

template <const OpHandle& kOp>
Exprs ExpandSquareBlocks(ExpansionCall& call) {
  return {Apply(kOp.name, {call[0], IntsBeside(call[0], Ints(2, call.attrs().Int("block_size"))), call[1]})};
}

// Any resizing that is linear is a matrix for each axis, which the op itself gives when it resizes an identity matrix.
Exprs ExpandLinearResize(ExpansionCall& call) {
  constexpr int64_t kLargestMatrix = 1 << 22;
  const Ints size = call.IntsAt(1);
  Expr x = CastTo(call[0], DType::kFloat32);
  for (const int axis : {1, 2}) {
    const int64_t from = call.shape()[axis];
    if (from <= 0 || from * std::max(from, size[axis - 1]) > kLargestMatrix)
      FailUnsupported("it can be written only for images of a fixed and moderate size; --shape fixes it");
    Tensor identity = Tensor::Zeros(DType::kFloat32, {from, from, 1, 1});
    for (int64_t i = 0; i < from; ++i) identity.mutable_data<float>()[i * (from + 1)] = 1;
    std::vector<Tensor> inputs = {identity, Tensor::Vector<int32_t>({static_cast<int32_t>(size[axis - 1]), 1})};
    for (int i = 2; i < call.input_count(); ++i)  // A scale and a translation.
      inputs.push_back(Tensor::Vector<float>({call.ConstantAt(i).data<float>()[axis - 1], i == 2 ? 1.0F : 0.0F}));
    AttrMap attrs = call.attrs();
    attrs.Set("T", DType::kFloat32);
    const Tensor matrix = ComputeOp({call.node().op->name}, inputs, attrs)[0].Reshaped({from, size[axis - 1]});
    x = MoveAxis(MatMulLast(MoveAxis(x, axis, 3), call.Constant(matrix)), 3, axis);
  }
  return {x};
}

// The same float32 arithmetic picks the same pixels.
Exprs ExpandNearest(ExpansionCall& call) {
  const bool aligns = call.attrs().Bool("align_corners");
  Expr x = WithRank(call[0], 4);
  for (const int axis : {1, 2}) {
    const Extent from = ExtentOf(x, axis);
    const Extent to = ElementOf(call[1], axis - 1);
    const Expr scale =
        aligns ? AsFloat(from - 1, x) / AsFloat(Larger(to - 1, 1), x) : AsFloat(from, x) / AsFloat(to, x);
    const Expr positions =
        (CastTo(CountTo(x, to), DType::kFloat32) + (call.attrs().Bool("half_pixel_centers") ? 0.5 : 0)) * scale;
    x = Gather(x, Apply("Minimum", {CastTo(positions + (aligns ? 0.5 : 0), DType::kInt32), (from - 1).Beside(x)}),
               axis);
  }
  return {x};
}

// Patches that tile the image, as a vision transformer has them, are a transpose. Others are gathered tap by tap.
Exprs ExpandPatches(ExpansionCall& call) {
  const Ints sizes = call.attrs().Ints("ksizes");
  const Ints strides = call.attrs().Ints("strides");
  const Ints rates = call.attrs().Ints("rates");
  const Extents image = ExtentsOf(WithRank(call[0], 4));
  Expr x = call[0];
  Extents counts;
  for (const int axis : {2, 1}) {
    const int64_t span = (sizes[axis] - 1) * rates[axis] + 1;
    const bool is_same = call.attrs().String("padding") == "SAME";
    const Extent count = (image[axis] - (is_same ? 1 : span)) / strides[axis] + 1;
    const Extent missing = Larger((count - 1) * strides[axis] + span - image[axis], 0);
    if (is_same) x = PadAxes(x, axis, {missing / 2, missing - missing / 2});
    counts.insert(counts.begin(), count);
    if (rates[axis] == 1 && sizes[axis] == strides[axis] && count.is_known() &&
        count.known * sizes[axis] == x.shape()[axis])
      continue;
    const Expr starts = ExpandDims(CountTo(x, count) * static_cast<double>(strides[axis]), 1);
    x = Gather(x, Reshape(starts + CountTo(x, sizes[axis]) * static_cast<double>(rates[axis]), {-1}), axis);
  }
  x = Reshape(x, {image[0] * counts[0], sizes[1], counts[1], image[3] * sizes[2]});
  return {Reshape(Transpose(x, {0, 2, 1, 3}), {image[0], counts[0], counts[1], image[3] * (sizes[1] * sizes[2])})};
}

Exprs ExpandFusedResize(ExpansionCall& call) {
  if (call.shape()[0] != 1)
    FailUnsupported("TensorFlow's kernel mixes the images of a batch, so only one can be written");
  const AttrMap& attrs = call.attrs();
  const Expr resized =
      Apply("ResizeBilinear", {call[0], call[1]}, {{"align_corners", attrs.Bool("resize_align_corners")}});
  const Expr padded = Apply("MirrorPad", {CastTo(resized, call.dtype()), call[2]}, {{"mode", attrs.String("mode")}});
  return {
      Apply("Conv2D", {padded, call[3]}, {{"strides", *attrs.Find("strides")}, {"padding", attrs.String("padding")}})};
}

// Where the pixels of all crops lie along one axis, as [crop, row, 1] or [crop, 1, column].
struct CropAxis {
  Expr lower;
  Expr upper;
  Expr fraction;
  Expr is_inside;
};

CropAxis SampleAxis(const ExpansionCall& call, int axis) {
  const int64_t count = call.IntsAt(3)[axis];
  const Expr last = AsFloat(ExtentOf(call[0], axis + 1) - 1, call[0]);
  const Expr from = SliceAxis(call[1], 1, axis, 1);
  const Expr to = SliceAxis(call[1], 1, axis + 2, 1);
  Expr positions = count == 1 ? (from + to) * 0.5 * last
                              : from * last + CastTo(CountTo(last, count), DType::kFloat32) *
                                                  ((to - from) * last / static_cast<double>(count - 1));
  positions = ExpandDims(positions, 2 - axis);
  const Expr is_inside =
      Apply("LogicalAnd", {ApplyWith("GreaterEqual", positions, 0), Apply("LessEqual", {positions, last})});
  positions = Select(is_inside, positions, 0);
  if (call.attrs().String("method") == "nearest") positions = Apply("Floor", {positions + 0.5});
  const Expr lower = Apply("Floor", {positions});
  return {CastTo(lower, DType::kInt32), CastTo(Apply("Ceil", {positions}), DType::kInt32),
          ExpandDims(positions - lower, 3), is_inside};
}

Exprs ExpandCropAndResize(ExpansionCall& call) {
  const Extents image = ExtentsOf(WithRank(call[0], 4));
  const Expr pixels = Reshape(CastTo(call[0], DType::kFloat32), {-1, image[3]});
  const CropAxis rows = SampleAxis(call, 0);
  const CropAxis columns = SampleAxis(call, 1);
  const Expr first_row = ExpandDims(ExpandDims(call[2], 1), 2) * image[1].Beside(pixels);
  const auto along = [&](const Expr& row) {
    const Expr start = (first_row + row) * image[2].Beside(pixels);
    const Expr left = Gather(pixels, start + columns.lower, 0);
    return left + (Gather(pixels, start + columns.upper, 0) - left) * columns.fraction;
  };
  const Expr top = along(rows.lower);
  const Expr is_inside = ExpandDims(Apply("LogicalAnd", {rows.is_inside, columns.is_inside}), 3);
  return {
      Select(is_inside, top + (along(rows.upper) - top) * rows.fraction, call.attrs().Float("extrapolation_value"))};
}

Exprs ExpandContrast(ExpansionCall& call) {
  RequireFloats(call[0]);
  const Expr mean = Reduce("Mean", call[0], {call.rank() - 3, call.rank() - 2}, true);
  return {(call[0] - mean) * call[1] + mean};
}

constexpr Expansion kOps[] = {
    {"SpaceToBatchND", ExpandBlocks<SpaceToBatch>},
    {"BatchToSpaceND", ExpandBlocks<BatchToSpace>},
    {"SpaceToBatch", ExpandSquareBlocks<ops::kSpaceToBatchND>},
    {"BatchToSpace", ExpandSquareBlocks<ops::kBatchToSpaceND>},
    {"ResizeBicubic", ExpandLinearResize},
    {"ResizeArea", ExpandLinearResize},
    {"ScaleAndTranslate", ExpandLinearResize},
    {"ResizeNearestNeighbor", ExpandNearest},
    {"FusedResizeAndPadConv2D", ExpandFusedResize},
    {"ExtractImagePatches", ExpandPatches},
    {"CropAndResize", ExpandCropAndResize},
    {"AdjustContrastv2", ExpandContrast},
};

}  // namespace

std::span<const Expansion> ImageExpansions() { return kOps; }

}  // namespace tensorctl::exporter
