// XLA's convolution, whose axes may be in any order. The image is copied with its padding, its dilation and its
// channels last, which leaves a VALID convolution.
#include "lib/ops/nn/convolution.h"

#include "kernels/cpu/convolution.h"
#include "lib/base/cast.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/xla/dimension_numbers.h"
#include "lib/ops/xla/padding.h"

namespace tensorctl {
namespace {

enum XlaConvInput { kImage, kKernel, kWindowStrides, kEdges, kImageDilations, kKernelDilations, kGroups };

// The fields of ConvolutionDimensionNumbers.
enum ConvolutionField {
  kKernelInputFeature = 3,
  kKernelOutputFeature = 4,
  kKernelSpatial = 6,
  kInputBatch = 7,
  kInputFeature = 8,
  kOutputBatch = 9,
  kOutputFeature = 10,
  kInputSpatial = 11,
  kOutputSpatial = 12,
};

// Each operand's axes in our order: [batch, spatial..., channels], and [spatial..., channels, filters].
struct ConvolutionAxes {
  std::vector<int64_t> image;
  std::vector<int64_t> kernel;
  std::vector<int64_t> output;

  explicit ConvolutionAxes(const AttrMap& attrs)
      : image(DimensionNumbers(attrs, kInputSpatial)),
        kernel(DimensionNumbers(attrs, kKernelSpatial)),
        output(DimensionNumbers(attrs, kOutputSpatial)) {
    if (image.empty() || image.size() > 3) FailUnsupported("{} spatial axes are not supported", image.size());
    Require(kernel.size() == image.size() && output.size() == image.size(),
            "dimension_numbers gives its operands different numbers of spatial axes");
    image.insert(image.begin(), DimensionNumber(attrs, kInputBatch));
    image.push_back(DimensionNumber(attrs, kInputFeature));
    kernel.push_back(DimensionNumber(attrs, kKernelInputFeature));
    kernel.push_back(DimensionNumber(attrs, kKernelOutputFeature));
    output.insert(output.begin(), DimensionNumber(attrs, kOutputBatch));
    output.push_back(DimensionNumber(attrs, kOutputFeature));
    OtherAxes(image, rank(), "lhs");
    OtherAxes(kernel, rank(), "rhs");
    OtherAxes(output, rank(), "the output");
  }

  int rank() const { return static_cast<int>(image.size()); }
};

Shape Reordered(const Shape& shape, const std::vector<int64_t>& axes) {
  Shape result;
  for (const int64_t axis : axes) result.Append(shape[axis]);
  return result;
}

cpu::Layout ReorderedLayout(const Shape& shape, const std::vector<int64_t>& axes) {
  return {0, Reordered(Shape(StridesOf(shape)), axes).dims()};
}

struct XlaConvGeometry {
  XlaPadding padding;
  Shape padded;
  ConvShape shape;
  Shape result;  // With its channels last.
};

// `ints` gives the elements of an input.
XlaConvGeometry XlaGeometryOf(const NodeContext& c, const ConvolutionAxes& axes,
                              FunctionRef<std::vector<int64_t>(int)> ints) {
  const auto per_axis = [&](int input) {
    std::vector<int64_t> values = ints(input);
    for (const int64_t value : values)
      Require(value > 0, "{} holds {}, but must be positive", c.InputName(input), value);
    values.insert(values.begin(), 1);
    values.push_back(1);
    return values;
  };
  const std::vector<int64_t> edges = ints(kEdges);
  XlaPadding padding{std::vector<int64_t>(axes.rank()), std::vector<int64_t>(axes.rank()), per_axis(kImageDilations)};
  for (int64_t& gap : padding.gaps) --gap;
  for (int axis = 1; axis < axes.rank() - 1; ++axis) {
    padding.lows[axis] = edges[2 * axis - 2];
    padding.highs[axis] = edges[2 * axis - 1];
  }
  const Shape padded = padding.Padded(Reordered(c.shape(kImage), axes.image));
  const Shape kernel = Reordered(c.shape(kKernel), axes.kernel);
  const int64_t groups = ints(kGroups)[0];
  Require(groups > 0 && Compatible(padded[-1], MultiplyDims(kernel[-2], groups)),
          "lhs has {} features, but rhs expects {} groups of {}", padded[-1], groups, kernel[-2]);
  const AttrMap attrs{{"padding", std::string("VALID")},
                      {"strides", Attr::ListOf(per_axis(kWindowStrides))},
                      {"dilations", Attr::ListOf(per_axis(kKernelDilations))}};
  const ImageFormat format(attrs, axes.rank());
  const ConvShape shape = ConvolutionGeometry(attrs, format, padded, kernel, false);
  return {padding, padded, shape, format.OutputShape(shape, shape.filters)};
}

void InferXlaConv(InferContext& c) {
  const auto* batch_groups = c.attrs().FindAs<int64_t>("batch_group_count");
  if (batch_groups != nullptr && *batch_groups != 1)
    FailUnsupported("a batch_group_count other than 1 is not supported");
  const ConvolutionAxes axes(c.attrs());
  c.ShapeOfRank(kImage, axes.rank());
  c.ShapeOfRank(kKernel, axes.rank());
  bool has_values = true;
  for (int i = kWindowStrides; i <= kGroups; ++i) {
    const Shape needed = i == kGroups ? Shape() : i == kEdges ? Shape{axes.rank() - 2, 2} : Shape{axes.rank() - 2};
    Require(Compatible(c.shape(i), needed), "{} has shape {}, but must have {}", c.InputName(i), c.shape(i), needed);
    has_values = c.value(i) != nullptr && has_values;
  }
  Shape shape = Shape::OfRank(axes.rank());
  if (has_values) {
    const Shape result = XlaGeometryOf(c, axes, [&](int i) { return c.value(i)->ToInts(); }).result;
    for (int axis = 0; axis < axes.rank(); ++axis) shape.Set(axes.output[axis], result[axis]);
  }
  c.set_shape(0, shape);
}

XlaConvGeometry PreparedGeometry(const PrepareContext& c) {
  return XlaGeometryOf(c, ConvolutionAxes(c.attrs()), [&](int i) { return c.Ints(i); });
}

Kernel XlaConvCpu(const PrepareContext& c) {
  if (c.shape(kKernel).size() == 0) return [](RunContext& r) { ClearElements(r.output(0)); };
  const ConvolutionAxes axes(c.attrs());
  const XlaConvGeometry geometry = PreparedGeometry(c);
  const DType dtype = c.output(0).dtype;
  const bool is_float = dtype == DType::kFloat32;
  cpu::Convolution prepared;
  if (is_float && c.dtype(kKernel) == dtype && c.input(kKernel).value && std::ranges::is_sorted(axes.kernel))
    prepared = cpu::PrepareConvolution(geometry.shape, ConstantFilter(c, kKernel));
  return [=,
          pad = geometry.padding.PlanCopy(Reordered(c.shape(kImage), axes.image),
                                          ReorderedLayout(c.shape(kImage), axes.image)),
          reorder_kernel = cpu::PlanTranspose(c.shape(kKernel), axes.kernel),
          epilogue = cpu::Epilogue(geometry.shape.filters),
          write = cpu::StridedCopy(geometry.result, cpu::Layout::Dense(geometry.result),
                                   ReorderedLayout(c.output(0).shape, axes.output))](RunContext& r) {
    Tensor image = Tensor::Zeros(dtype, geometry.padded);
    if (pad) pad->Run(Cast(r.input(kImage), dtype), image);
    Tensor kernel;
    if (!prepared) {
      kernel = Tensor(dtype, Reordered(r.input(kKernel).shape(), axes.kernel));
      reorder_kernel.Run(Cast(r.input(kKernel), dtype), kernel);
    }
    Tensor result(dtype, geometry.result);
    if (is_float) {
      const cpu::Convolution convolve = prepared ? prepared : cpu::PrepareConvolution(geometry.shape, {kernel});
      convolve(image.data<float>(), {result.mutable_data<float>(), geometry.shape.filters, &epilogue});
    } else {
      cpu::Convolve(geometry.shape, image, kernel, result);
    }
    write.Run(result, r.output(0));
  };
}

double XlaConvFlops(const PrepareContext& c) { return PreparedGeometry(c).shape.flops(); }

constexpr OpDef kOps[] = {
    {"XlaConv",
     "lhs: T; rhs: T; window_strides: Tindices; padding: Tindices; lhs_dilation: Tindices; rhs_dilation: Tindices; "
     "feature_group_count: Tindices",
     "output: T", "T: {number}; Tindices: {index}; dimension_numbers: string; precision_config: string", InferXlaConv,
     XlaConvCpu, kWidensHalves, 0, XlaConvFlops},
    {"XlaConvV2",
     "lhs: LhsT; rhs: RhsT; window_strides: Tindices; padding: Tindices; lhs_dilation: Tindices; "
     "rhs_dilation: Tindices; feature_group_count: Tindices",
     "output: preferred_element_type",
     "LhsT: {number}; RhsT: {number}; Tindices: {index}; dimension_numbers: string; precision_config: string; "
     "preferred_element_type: {number}; batch_group_count: int = 1",
     InferXlaConv, XlaConvCpu, kWidensHalves, 0, XlaConvFlops},
};

}  // namespace

std::span<const OpDef> XlaConvolutionOps() { return kOps; }

}  // namespace tensorctl
