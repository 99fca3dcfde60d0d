// With few filters, most lanes of a GEMM would idle. Several neighbouring output pixels are then taken as one pixel
// with that many times the filters, whose window spans all of theirs and has zeros where they do not reach.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/direct.h"

namespace tensorctl::cpu {
namespace {

ConvShape Widened(ConvShape shape, int64_t pixels) {
  WindowAxis& width = shape.axes[2];
  width.taps += (pixels - 1) * width.stride;
  width.stride *= pixels;
  width.output /= pixels;
  shape.filters *= pixels;
  return shape;
}

struct WidenedFilter : Object {
  WidenedFilter(const ConvShape& shape, const Tensor& filter, int64_t pixels) {
    const ConvShape wide = Widened(shape, pixels);
    tensor = Tensor::Zeros(DType::kFloat32, {wide.taps(), wide.channels, wide.filters});
    const int64_t line_steps = shape.width().taps * shape.channels;
    for (int64_t step = 0; step < shape.taps() * shape.channels; ++step) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const int64_t first_tap = step / line_steps * wide.width().taps + pixel * shape.width().stride;
        const int64_t to = (first_tap * shape.channels + step % line_steps) * wide.filters + pixel * shape.filters;
        std::memcpy(tensor.mutable_data<float>() + to, filter.bytes() + step * shape.filters * sizeof(float),
                    shape.filters * sizeof(float));
      }
    }
  }

  Tensor tensor;
};

Epilogue Repeated(Epilogue epilogue, int64_t columns, int64_t times) {
  for (std::vector<float>* values :
       {&epilogue.scale, &epilogue.bias, &epilogue.slope, &epilogue.late_scale, &epilogue.late_bias}) {
    if (values->empty()) continue;
    values->resize(columns * times + kMostLanes);
    for (int64_t i = columns; i < columns * times; ++i) (*values)[i] = (*values)[i - columns];
  }
  return epilogue;
}

}  // namespace

int64_t BestWidening(const ConvShape& shape) {
  constexpr double kLeastFlops = 1e6;
  constexpr double kLeastGain = 0.7;
  const WindowAxis& width = shape.width();
  if (shape.groups != 1 || width.dilation != 1 || width.stride >= width.taps || shape.flops() < kLeastFlops) return 1;
  const PanelShape panel = PanelShapeOfTarget();
  const auto cost = [&](int64_t pixels) {
    // A tile that is one vector wide waits for its loads.
    const double vectors = std::max(static_cast<double>(CeilDiv(pixels * shape.filters, panel.lanes)), 1.5);
    return static_cast<double>(Widened(shape, pixels).width().taps) * vectors / static_cast<double>(pixels);
  };
  int64_t best = 1;
  double least = kLeastGain * cost(1);
  for (int64_t pixels = 2; pixels * shape.filters <= panel.width; ++pixels) {
    if (width.output % pixels != 0 || cost(pixels) >= least) continue;
    least = cost(pixels);
    best = pixels;
  }
  return best;
}

Convolution PrepareWidenedConvolution(const ConvShape& shape, const Filter& filter, int64_t pixels) {
  if (pixels == 1) return DirectConvolution(shape, filter);
  const auto wide = filter.Derived<WidenedFilter>(
      fmt::format("widened {} {} {} {} {} {}", filter.has_filters_first, pixels, shape.width().taps,
                  shape.width().stride, shape.channels, shape.filters),
      [&] { return std::make_shared<WidenedFilter>(shape, filter.InOrder(shape.filters), pixels); });
  return [direct = DirectConvolution(Widened(shape, pixels), {wide->tensor}), filters = shape.filters, pixels](
             const float* input, const Destination& out) {
    const Epilogue epilogue = Repeated(*out.epilogue, filters, pixels);
    direct(input, {out.data, filters * pixels, &epilogue, out.residual});
  };
}

}  // namespace tensorctl::cpu
