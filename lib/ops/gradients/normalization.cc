// The gradients of batch norm and local response normalization.
#include <cmath>

#include "lib/ops/nn/channel_layout.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

// The last two are the mean and the biased variance that the forward op normalized with.
enum BatchNormGradientInput { kNormGradient, kNormInput, kNormScale, kNormMean, kNormVariance };

ImageFormat NormalizedFormat(const NodeContext& c) {
  return {c.attrs(), static_cast<int>(c.attrs().String("data_format").size())};
}

void InferBatchNormGradient(InferContext& c) {
  const ImageFormat format = NormalizedFormat(c);
  Shape shape = MergeShapes(c.ShapeOfRank(kNormGradient, format.rank), c.ShapeOfRank(kNormInput, format.rank),
                            "the shapes of y_backprop and x");
  int64_t channels = shape[format.channel_axis()];
  for (int i = kNormScale; i <= kNormVariance; ++i) {
    const int64_t count = c.ShapeOfRank(i, 1)[0];
    if (!Compatible(channels, count))
      Fail("x {} has {} channels, but {} has {} values", shape, channels, c.InputName(i), count);
    channels = std::max(channels, count);
  }
  shape.Set(format.channel_axis(), channels);
  c.set_shape(0, shape);
  for (int i = 1; i <= 4; ++i) c.set_shape(i, {i <= 2 ? channels : 0});
}

// With c = x - mean and s = 1 / sqrt(variance + epsilon), per channel:
//
//   dscale = s sum(dy c)    doffset = sum(dy)    dx = scale s (dy - mean(dy) - c s^2 mean(dy c))
//
// The two means are there only in training, where the statistics depend on x.
Kernel BatchNormGradientCpu(const PrepareContext& c) {
  return [layout = ChannelLayout(c.shape(kNormInput), NormalizedFormat(c).channel_axis()),
          is_training = c.attrs().Bool("is_training"), epsilon = c.attrs().Float("epsilon")](RunContext& r) {
    const auto in = [&](int i) { return r.input(i).data<float>(); };
    const auto out = [&](int i) { return r.output(i).mutable_data<float>(); };
    const float* const dy = in(kNormGradient);
    const float* const x = in(kNormInput);
    const float* const mean = in(kNormMean);
    std::vector<double> sums(layout.channels);
    std::vector<double> centered_sums(layout.channels);
    layout.ForEach(0, layout.outer, [&](int64_t i, int64_t k) {
      sums[k] += dy[i];
      centered_sums[k] += dy[i] * (x[i] - mean[k]);
    });
    const auto count = static_cast<double>(layout.outer * layout.inner);
    std::vector<float> factors(layout.channels);
    std::vector<float> shifts(layout.channels);
    std::vector<float> slopes(layout.channels);
    for (int64_t k = 0; k < layout.channels; ++k) {
      const float inverse_deviation = 1 / std::sqrt(in(kNormVariance)[k] + epsilon);
      out(1)[k] = static_cast<float>(centered_sums[k] * inverse_deviation);
      out(2)[k] = static_cast<float>(sums[k]);
      factors[k] = in(kNormScale)[k] * inverse_deviation;
      shifts[k] = static_cast<float>(sums[k] / count);
      slopes[k] = static_cast<float>(centered_sums[k] / count) * inverse_deviation * inverse_deviation;
    }
    for (int i = 3; i < r.num_outputs(); ++i) r.output(i);
    float* const dx = out(0);
    ParallelFor(layout.outer, 2.0 * layout.channels * layout.inner, [&](int64_t begin, int64_t end) {
      layout.ForEach(begin, end, [&](int64_t i, int64_t k) {
        dx[i] = factors[k] * (is_training ? dy[i] - shifts[k] - (x[i] - mean[k]) * slopes[k] : dy[i]);
      });
    });
  };
}

void InferLrnGradient(InferContext& c) {
  Require(c.attrs().Int("depth_radius") >= 0, "depth_radius is {}, but cannot be negative",
          c.attrs().Int("depth_radius"));
  c.set_shape(0, MergeShapes(c.ShapeOfRank(0, 4), c.MergedShape(0, 3), "the shapes of its inputs"));
}

// Output i is x[i] * norm^-beta, and each x[k] of its window adds alpha x[k]^2 to that norm.
Kernel LrnGradientCpu(const PrepareContext& c) {
  return [channels = c.shape(0)[3], radius = std::min(c.attrs().Int("depth_radius"), c.shape(0)[3]),
          bias = c.attrs().Float("bias"), alpha = c.attrs().Float("alpha"),
          beta = c.attrs().Float("beta")](RunContext& r) {
    Tensor& out = r.output(0);
    ClearElements(out);
    const auto cost = static_cast<double>(channels * (20 + 4 * radius));
    ParallelFor(out.size() / channels, cost, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * channels; first < end * channels; first += channels) {
        const float* const dy = r.input(0).data<float>() + first;
        const float* const x = r.input(1).data<float>() + first;
        const float* const y = r.input(2).data<float>() + first;
        float* const dx = out.mutable_data<float>() + first;
        for (int64_t i = 0; i < channels; ++i) {
          const int64_t low = std::max<int64_t>(i - radius, 0);
          const int64_t high = std::min(i + radius + 1, channels);
          float sum = 0;
          for (int64_t k = low; k < high; ++k) sum += x[k] * x[k];
          const float norm = bias + alpha * sum;
          const float slope = -2 * alpha * beta * y[i] / norm * dy[i];
          for (int64_t k = low; k < high; ++k) dx[k] += slope * x[k];
          dx[i] += std::pow(norm, -beta) * dy[i];
        }
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"FusedBatchNormGrad", "y_backprop: T; x: T; scale: T; reserve_space_1: T; reserve_space_2: T",
     "x_backprop: T; scale_backprop: T; offset_backprop: T; reserve_space_3: T; reserve_space_4: T",
     "T: {float32}; epsilon: float = 0.0001; data_format: {'NHWC', 'NCHW'} = 'NHWC'; is_training: bool = true",
     InferBatchNormGradient, BatchNormGradientCpu},
    {"FusedBatchNormGradV2", "y_backprop: T; x: T; scale: float32; reserve_space_1: U; reserve_space_2: U",
     "x_backprop: T; scale_backprop: U; offset_backprop: U; reserve_space_3: U; reserve_space_4: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; data_format: {'NHWC', 'NCHW'} = 'NHWC'; "
     "is_training: bool = true",
     InferBatchNormGradient, BatchNormGradientCpu, kWidensHalves},
    {"FusedBatchNormGradV3",
     "y_backprop: T; x: T; scale: float32; reserve_space_1: U; reserve_space_2: U; reserve_space_3: U",
     "x_backprop: T; scale_backprop: U; offset_backprop: U; reserve_space_4: U; reserve_space_5: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; "
     "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'; is_training: bool = true",
     InferBatchNormGradient, BatchNormGradientCpu, kWidensHalves},
    {"LRNGrad", "input_grads: T; input_image: T; output_image: T", "output: T",
     "depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; "
     "T: {float16, bfloat16, float32} = float32",
     InferLrnGradient, LrnGradientCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> NormalizationGradientOps() { return kOps; }

}  // namespace tensorctl
