// Convolutions in one to three dimensions: plain, grouped, depthwise and transposed.
#include "lib/ops/nn/convolution.h"

#include "kernels/cpu/bfloat16_convolution.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/fused/epilogue.h"
#include "lib/ops/geometry.h"

namespace tensorctl {
namespace {

enum Form {
  kPlain = 0,
  kDepthwise = 1,   // The filter is [taps..., channels, filters per channel].
  kTransposed = 2,  // The inputs are the result's shape, the filter and the image.
  kGated = 4,       // It is pointwise, and the third input scales each image's channels first.
  kLikeInput = 8,   // It is transposed, and the first input has the result's shape instead of holding it.
};
constexpr int kFilter = 1;

bool Is(const NodeContext& c, Form form) { return (c.op().variant & form) != 0; }
int ImageInput(const NodeContext& c) { return Is(c, kTransposed) ? 2 : 0; }

// Of the forward convolution of `image`.
ConvShape GeometryOf(const NodeContext& c, const ImageFormat& format, const Shape& image) {
  return ConvolutionGeometry(c.attrs(), format, image, FilterShape(c.node(), c.shape(kFilter)), Is(c, kDepthwise));
}

// "Conv" may have any number of batch axes. Everything below sees them as one.
int BatchRank(const NodeContext& c) {
  const int64_t count = c.op().name == "Conv" ? c.attrs().Int("batch_dims") : 1;
  Require(0 <= count && count < kMaxRank - 5, "batch_dims is {}", count);
  return static_cast<int>(count);
}

Shape WithOneBatchAxis(const Shape& shape, int batch_rank) {
  return Shape{shape.size(0, batch_rank)} + shape.Slice(batch_rank);
}

void InferConv(InferContext& c) {
  const ImageFormat format = ConvolutionFormat(c);
  const int batch_rank = BatchRank(c);
  const Shape image = c.ShapeOfRank(0, format.rank - 1 + batch_rank);
  const ConvShape shape = GeometryOf(c, format, WithOneBatchAxis(image, batch_rank));
  if (c.op().name == "Conv" && c.shape(0).is_known() && c.shape(kFilter).is_known()) {
    const int64_t groups = c.attrs().Int("groups");
    Require(groups == 1 || groups == shape.groups, "groups is {}, but the shapes make {}", groups, shape.groups);
  }
  c.set_shape(0, image.Slice(0, batch_rank) + format.OutputShape(shape, shape.filters).Slice(1));
  ApplyFusedShape(c);
}

// The result of a transposed convolution, from its first input: the whole shape, or just the spatial extents.
Shape ResultShape(const NodeContext& c, const ImageFormat& format, Shape sizes) {
  if (!sizes.has_rank()) sizes = Shape::OfRank(format.rank);
  if (sizes.rank() == format.spatial_rank()) {
    sizes.Insert(0, kUnknownDim);
    sizes.Insert(format.channel_axis(), c.shape(kFilter)[-2]);
  }
  Require(sizes.rank() == format.rank, "input_sizes has {} values, but needs {}", sizes.rank(), format.rank);
  sizes.Set(0, MergeDims(sizes[0], c.shape(2)[0], "the batch sizes of input_sizes and out_backprop"));
  return sizes;
}

void InferTransposed(InferContext& c) {
  const ImageFormat format = ConvolutionFormat(c);
  const Shape image = c.ShapeOfRank(2, format.rank);
  const Shape result = ResultShape(c, format, Is(c, kLikeInput) ? c.shape(0) : c.ShapeFromValue(0));
  const ConvShape shape = GeometryOf(c, format, result);
  const Shape expected = format.OutputShape(shape, shape.filters);
  Require(Compatible(image, expected), "out_backprop has shape {}, but convolving {} gives {}", image, result,
          expected);
  c.set_shape(0, result);
  ApplyFusedShape(c);
}

ImageKernel FloatKernel(const PrepareContext& c, const ConvShape& shape) {
  const auto forward = c.environment().sums_directly ? cpu::PrepareDirectConvolution : cpu::PrepareConvolution;
  const auto prepare = Is(c, kTransposed) ? cpu::PrepareTransposedConvolution : forward;
  const EpilogueWriter writer(c, Is(c, kTransposed) ? shape.channels : shape.filters);
  const bool is_rounded = c.environment().rounds_to_bfloat16 && !Is(c, kTransposed) && cpu::SuitsBFloat16(shape);
  cpu::Convolution prepared;
  if (c.input(kFilter).value) {
    const cpu::Filter filter = ConstantFilter(c, kFilter, c.node().ParametersAs<FusedParameters>());
    prepared = is_rounded ? cpu::PrepareBFloat16Convolution(shape, filter) : prepare(shape, filter);
  }
  return [=, prepared = std::move(prepared)](RunContext& r, const Tensor& image, Tensor& out) {
    if (prepared) return prepared(image.data<float>(), writer.To(r, out));
    prepare(shape, {r.input(kFilter)})(image.data<float>(), writer.To(r, out));
  };
}

Kernel GatedKernel(const PrepareContext& c, const ConvShape& shape) {
  const cpu::Filter filter = ConstantFilter(c, kFilter, c.node().ParametersAs<FusedParameters>());
  return [plan = cpu::GemmPlan::OfMadeRows(shape.output_pixels(), shape.channels, shape.filters),
          weights = cpu::WeightsIn(filter, filter.Matrix(shape.filters)), writer = EpilogueWriter(c, shape.filters),
          pixels = shape.output_pixels() / shape.batch, depth = shape.channels](RunContext& r) {
    const Tensor image = r.input(0).Aligned();
    const Tensor gates = r.input(2).Aligned();
    const auto make_rows = [&](int64_t first, int64_t count, float* rows) {
      for (int64_t row = first, end = 0; row < first + count; row = end) {
        end = std::min((row / pixels + 1) * pixels, first + count);
        cpu::Apply(FloatFunction::kMul,
                   {{{image.data<float>() + row * depth, depth}, {gates.data<float>() + row / pixels * depth}},
                    rows + (row - first) * depth,
                    depth,
                    end - row,
                    depth});
      }
    };
    plan.Run(make_rows, *weights, writer.To(r, r.output(0)));
  };
}

Kernel ConvCpu(const PrepareContext& c) {
  const ConvShape shape = ConvolutionShape(c);
  if (Is(c, kGated)) return GatedKernel(c, shape);
  const ImageFormat format = ConvolutionFormat(c);
  if (format.channels_first && BatchRank(c) != 1) FailUnsupported("CHANNELS_FIRST is supported only with batch_dims 1");
  if (c.shape(ImageInput(c)).size() == 0 || c.shape(kFilter).size() == 0) {
    return [](RunContext& r) { ClearElements(r.output(0)); };
  }
  if (c.output(0).dtype == DType::kFloat32 && (!Is(c, kTransposed) || shape.groups == 1)) {
    return WithChannelsLast(c, format, ImageInput(c), FloatKernel(c, shape));
  }
  return WithChannelsLast(c, format, ImageInput(c),
                          [shape, convolve = Is(c, kTransposed) ? cpu::ConvolveTransposed : cpu::Convolve](
                              RunContext& r, const Tensor& image, Tensor& out) {
                            convolve(shape, image, r.input(kFilter).Aligned(), out);
                          });
}

double ConvFlops(const PrepareContext& c) { return ConvolutionShape(c).flops(); }

void InferFiltersLast(InferContext& c) { c.set_shape(0, c.shape(0).Slice(1) + Shape{c.shape(0)[0]}); }

// It runs only if the convolution that reads it has not been fused.
Kernel FiltersLastCpu(const PrepareContext& c) {
  return [transpose = cpu::PlanTranspose(c.shape(0), {1, 2, 3, 0})](RunContext& r) {
    transpose.Run(r.input(0), r.output(0));
  };
}

constexpr OpDef Row(std::string_view name, std::string_view inputs, std::string_view attrs, int form) {
  return {name,
          inputs,
          "output: T",
          attrs,
          (form & kTransposed) != 0 ? InferTransposed : InferConv,
          ConvCpu,
          kWidensHalves | kReadsUnaligned,
          form,
          ConvFlops};
}

constexpr std::string_view kInputs = "input: T; filter: T";
constexpr std::string_view kTransposedInputs = "input_sizes: int32; filter: T; out_backprop: T";
constexpr std::string_view kConv2DAttrs =
    "T: {floats, int32}; strides: list(int); use_cudnn_on_gpu: bool = true; padding: {'SAME', 'VALID', 'EXPLICIT'}; "
    "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]";
constexpr std::string_view kDepthwiseAttrs =
    "T: {floats}; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; "
    "data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]";
// Their channels are last. lib/ops/fused/epilogue.h has their parameters.
constexpr std::string_view kFusedAttrs =
    "T: {float32}; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; "
    "dilations: list(int) = []; residuals: int";

constexpr OpDef kOps[] = {
    Row("Conv2D", kInputs, kConv2DAttrs, kPlain),
    Row("Conv2DBackpropInput", kTransposedInputs, kConv2DAttrs, kTransposed),
    Row("Conv2DBackpropInputV2", "input: T; filter: T; out_backprop: T", kConv2DAttrs, kTransposed | kLikeInput),
    Row("DepthwiseConv2dNative", kInputs, kDepthwiseAttrs, kDepthwise),
    Row("DepthwiseConv2dNativeBackpropInput", kTransposedInputs, kDepthwiseAttrs, kDepthwise | kTransposed),
    Row("Conv3D", kInputs,
        "T: {floats}; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; "
        "dilations: list(int) = [1, 1, 1, 1, 1]",
        kPlain),
    Row("Conv3DBackpropInput", "input: T; filter: T; out_backprop: T",
        "T: {float16, float32, float64}; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; dilations: list(int) = "
        "[1, 1, 1, 1, 1]",
        kTransposed | kLikeInput),
    Row("Conv3DBackpropInputV2", "input_sizes: Tshape; filter: T; out_backprop: T",
        "T: {floats}; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; "
        "dilations: list(int) = [1, 1, 1, 1, 1]; Tshape: {index} = int32",
        kTransposed),
    Row("Conv", kInputs,
        "T: {floats, int32}; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) "
        "= []; "
        "data_format: {'CHANNELS_FIRST', 'CHANNELS_LAST'} = 'CHANNELS_LAST'; dilations: list(int) = []; "
        "batch_dims: int = 1; groups: int = 1",
        kPlain),
    Row("@Conv", "input: T; filter: T; residual: residuals * T", kFusedAttrs, kPlain),
    Row("@GatedConv", "input: T; filter: T; gate: T; residual: residuals * T", kFusedAttrs, kGated),
    Row("@DepthwiseConv", "input: T; filter: T; residual: residuals * T", kFusedAttrs, kDepthwise),
    Row("@TransposedConv", "input_sizes: int32; filter: T; out_backprop: T; residual: residuals * T", kFusedAttrs,
        kTransposed),
    {"@FiltersLast", "filter: float32", "output: float32", "", InferFiltersLast, FiltersLastCpu, kLeftUnfolded},
};

}  // namespace

ConvShape ConvolutionGeometry(const AttrMap& attrs, const ImageFormat& format, const Shape& image, Shape filter,
                              bool is_depthwise) {
  if (!filter.has_rank()) filter = Shape::OfRank(format.rank);
  Require(filter.rank() == format.rank, "filter has shape {}, but must have rank {}", filter, format.rank);
  ConvShape shape{SlideWindow(attrs, format, image, filter.dims(), format.Spatial(attrs.Ints("strides"), "strides"))};
  const int64_t depth = filter[-2];
  shape.filters = is_depthwise ? MultiplyDims(depth, filter[-1]) : filter[-1];
  if (shape.channels == kUnknownDim || depth == kUnknownDim) return shape;
  Require(is_depthwise ? shape.channels == depth : depth > 0 && shape.channels > 0 && shape.channels % depth == 0,
          "input {} has {} channels, filter {} expects {}", image, shape.channels, filter, depth);
  shape.groups = is_depthwise ? depth : shape.channels / depth;
  Require(shape.filters <= 0 || shape.filters % shape.groups == 0,
          "input {} has {} channels, filter {} expects {}; as {} groups they cannot share {} filters", image,
          shape.channels, filter, depth, shape.groups, shape.filters);
  return shape;
}

ImageFormat ConvolutionFormat(const NodeContext& c) {
  const std::vector<int64_t> strides = c.attrs().Ints("strides");
  const bool has_any_rank = c.op().name == "Conv" || c.op().is_internal();
  const int rank = has_any_rank ? static_cast<int>(strides.size()) : c.op().name.starts_with("Conv3D") ? 5 : 4;
  Require(3 <= rank && rank <= 5, "strides is {}, but needs 3 to 5 values", ListText(strides));
  return {c.attrs(), rank};
}

ConvShape ConvolutionShape(const PrepareContext& c) {
  const ImageFormat format = ConvolutionFormat(c);
  if (!Is(c, kTransposed)) return GeometryOf(c, format, WithOneBatchAxis(c.shape(0), BatchRank(c)));
  return GeometryOf(c, format, Is(c, kLikeInput) ? c.shape(0) : ResultShape(c, format, Shape(c.Ints(0))));
}

std::span<const OpDef> ConvolutionOps() { return kOps; }

}  // namespace tensorctl
