// The gradients of convolutions with respect to their filters. Those with respect to their inputs are transposed
// convolutions, in lib/ops/nn/convolution.cc.
#include <numeric>

#include "kernels/cpu/filter_gradient.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/ops/nn/convolution.h"

namespace tensorctl {
namespace {

enum FilterGradientForm {
  kPlanar = 0,
  kVolumetric = 1,
  kPerChannel = 2,
  kTakesFilter = 4,  // Input 1 is the filter itself, not its shape.
};

bool HasForm(const NodeContext& c, FilterGradientForm form) { return (c.op().variant & form) != 0; }

ImageFormat ConvolvedFormat(const NodeContext& c) { return {c.attrs(), HasForm(c, kVolumetric) ? 5 : 4}; }

ConvShape ForwardGeometry(const NodeContext& c, const Shape& image, const Shape& filter) {
  return ConvolutionGeometry(c.attrs(), ConvolvedFormat(c), image, filter, HasForm(c, kPerChannel));
}

void InferFilterGradient(InferContext& c) {
  const ImageFormat format = ConvolvedFormat(c);
  const Shape image = c.ShapeOfRank(0, format.rank);
  const Shape filter = HasForm(c, kTakesFilter) ? c.shape(1) : c.ShapeFromValue(1);
  const ConvShape shape = ForwardGeometry(c, image, filter);
  const Shape expected = format.OutputShape(shape, shape.filters);
  Require(Compatible(c.shape(2), expected), "out_backprop has shape {}, but convolving {} gives {}", c.shape(2), image,
          expected);
  c.set_shape(0, filter.has_rank() ? filter : Shape::OfRank(format.rank));
}

Tensor WithChannelsMovedLast(const Tensor& image) {
  std::vector<int64_t> order(image.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Tensor moved(image.dtype(), Shape{image.dim(0)} + image.shape().Slice(2) + Shape{image.dim(1)});
  cpu::PlanTranspose(image.shape(), order).Run(image, moved);
  return moved;
}

Kernel FilterGradientCpu(const PrepareContext& c) {
  return [shape = ForwardGeometry(c, c.shape(0), c.output(0).shape),
          channels_first = ConvolvedFormat(c).channels_first](RunContext& r) {
    const auto image = [&](int i) { return channels_first ? WithChannelsMovedLast(r.input(i)) : r.input(i); };
    cpu::FilterGradient(shape, image(0), image(2), r.output(0));
  };
}

double FilterGradientFlops(const PrepareContext& c) {
  return ForwardGeometry(c, c.shape(0), c.output(0).shape).flops();
}

constexpr OpDef FilterGradientRow(std::string_view name, std::string_view attrs, int form) {
  return {name,
          (form & kTakesFilter) != 0 ? "input: T; filter: T; out_backprop: T"
                                     : "input: T; filter_sizes: int32; out_backprop: T",
          "output: T",
          attrs,
          InferFilterGradient,
          FilterGradientCpu,
          kWidensHalves,
          form,
          FilterGradientFlops};
}

constexpr std::string_view kPlanarAttrs =
    "T: {floats}; strides: list(int); use_cudnn_on_gpu: bool = true; padding: {'SAME', 'VALID', 'EXPLICIT'}; "
    "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]";

constexpr OpDef kOps[] = {
    FilterGradientRow("Conv2DBackpropFilter", kPlanarAttrs, kPlanar),
    FilterGradientRow("Conv2DBackpropFilterV2", kPlanarAttrs, kTakesFilter),
    FilterGradientRow("DepthwiseConv2dNativeBackpropFilter",
                      "T: {floats}; strides: list(int); padding: {'SAME', 'VALID', 'EXPLICIT'}; "
                      "explicit_paddings: list(int) = []; data_format: {'NHWC', 'NCHW'} = 'NHWC'; "
                      "dilations: list(int) = [1, 1, 1, 1]",
                      kPerChannel),
    FilterGradientRow("Conv3DBackpropFilterV2",
                      "T: {floats}; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; "
                      "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; dilations: list(int) = [1, 1, 1, 1, 1]",
                      kVolumetric),
};

}  // namespace

std::span<const OpDef> FilterGradientOps() { return kOps; }

}  // namespace tensorctl
