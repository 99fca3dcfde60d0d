// Batch norm, softmax and local response normalization.
#include <cmath>

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/pixels.h"
#include "kernels/cpu/simd/rows.h"
#include "lib/ops/nn/channel_layout.h"
#include "lib/ops/nn/sliding.h"

namespace tensorctl {
namespace {

enum BatchNormInput { kX, kScale, kOffset, kMean, kVariance };

int ChannelAxis(const NodeContext& c, int rank) { return ImageFormat(c.attrs(), rank).channel_axis(); }

bool ReadsEstimates(const AttrMap& attrs) {
  return !attrs.Bool("is_training") || attrs.Float("exponential_avg_factor") != 1;
}

void InferBatchNorm(InferContext& c) {
  const int rank = c.attrs().String("data_format").size() == 5 ? 5 : 4;
  Shape shape = c.ShapeOfRank(kX, rank);
  int64_t channels = shape[ChannelAxis(c, rank)];
  for (int i = kScale; i <= (ReadsEstimates(c.attrs()) ? kVariance : kOffset); ++i) {
    const int64_t count = c.ShapeOfRank(i, 1)[0];
    if (!Compatible(channels, count))
      Fail("x {} has {} channels, but {} has {} values", shape, channels, c.InputName(i), count);
    channels = std::max(channels, count);
  }
  shape.Set(ChannelAxis(c, rank), channels);
  c.set_shape(0, shape);
  for (int i = 1; i <= 4; ++i) c.set_shape(i, {channels});
}

void MeasureChannels(const ChannelLayout& layout, const float* x, float* mean, float* variance) {
  // One row per channel: this is how Keras spells layer norm.
  if (layout.outer == 1) {
    return ParallelFor(layout.channels, static_cast<double>(layout.inner) / 2, [&](int64_t begin, int64_t end) {
      for (int64_t c = begin; c < end; ++c) {
        const cpu::Moments moments = cpu::MomentsOfRow(x + c * layout.inner, layout.inner);
        mean[c] = moments.mean;
        variance[c] = moments.variance;
      }
    });
  }
  const auto count = static_cast<double>(layout.outer * layout.inner);
  std::vector<double> sums(layout.channels);
  layout.ForEach(0, layout.outer, [&](int64_t i, int64_t c) { sums[c] += x[i]; });
  for (int64_t c = 0; c < layout.channels; ++c) mean[c] = static_cast<float>(std::exchange(sums[c], 0) / count);
  layout.ForEach(0, layout.outer, [&](int64_t i, int64_t c) { sums[c] += (x[i] - mean[c]) * (x[i] - mean[c]); });
  for (int64_t c = 0; c < layout.channels; ++c) variance[c] = static_cast<float>(sums[c] / count);
}

void Standardize(const ChannelLayout& layout, const float* x, const float* mean, const float* factor,
                 const float* offset, float* y) {
  if (layout.inner == 1) {
    return ParallelFor(layout.outer, static_cast<double>(layout.channels), [&](int64_t begin, int64_t end) {
      const int64_t first = begin * layout.channels;
      const auto apply = [&](FloatFunction function, const float* from, const float* by) {
        cpu::Apply(function,
                   {{{from + first, layout.channels}, {by}}, y + first, layout.channels, end - begin, layout.channels});
      };
      apply(FloatFunction::kSub, x, mean);
      apply(FloatFunction::kMul, y, factor);
      apply(FloatFunction::kAdd, y, offset);
    });
  }
  ParallelFor(layout.outer * layout.channels, static_cast<double>(layout.inner) / 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t c = row % layout.channels;
      cpu::StandardizeRow(x + row * layout.inner, y + row * layout.inner, layout.inner, mean[c], factor[c], offset[c]);
    }
  });
}

Kernel BatchNormCpu(const PrepareContext& c) {
  return [layout = ChannelLayout(c.shape(kX), ChannelAxis(c, c.shape(kX).rank())),
          is_training = c.attrs().Bool("is_training"), epsilon = c.attrs().Float("epsilon"),
          rate = c.attrs().Float("exponential_avg_factor")](RunContext& r) {
    const auto in = [&](int i) { return r.input(i).data<float>(); };
    const auto out = [&](int i) { return r.output(i).mutable_data<float>(); };
    // The gradient op reads these two.
    float* const mean = out(3);
    float* const variance = out(4);
    if (is_training) {
      MeasureChannels(layout, in(kX), mean, variance);
    } else {
      std::copy_n(in(kMean), layout.channels, mean);
      std::copy_n(in(kVariance), layout.channels, variance);
    }
    const auto count = static_cast<float>(layout.outer * layout.inner);
    const float unbiasing = is_training && count > 1 ? count / (count - 1) : 1;
    const bool blends = is_training && rate != 1;
    std::vector<float> factor(layout.channels);
    for (int64_t i = 0; i < layout.channels; ++i) {
      factor[i] = in(kScale)[i] / std::sqrt(variance[i] + epsilon);
      out(1)[i] = blends ? std::lerp(in(kMean)[i], mean[i], rate) : mean[i];
      out(2)[i] = blends ? std::lerp(in(kVariance)[i], variance[i] * unbiasing, rate) : variance[i] * unbiasing;
    }
    Standardize(layout, in(kX), mean, factor.data(), in(kOffset), out(0));
    if (r.num_outputs() > 5) r.set_output(5, Tensor::Scalar(0.0F));
  };
}

void InferSoftmax(InferContext& c) { c.set_shape(0, c.ShapeOfRankBetween(0, 1)); }

void SoftmaxRow(const float* in, float* out, int64_t count, bool logarithm) {
  cpu::SoftmaxRow(in, out, count, logarithm);
}

void SoftmaxRow(const double* in, double* out, int64_t count, bool logarithm) {
  const double largest = *std::max_element(in, in + count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += out[i] = std::exp(in[i] - largest);
  for (int64_t i = 0; i < count; ++i) out[i] = logarithm ? in[i] - largest - std::log(sum) : out[i] / sum;
}

Kernel SoftmaxCpu(const PrepareContext& c) {
  return Dispatch<kFloats>(c.dtype(0), [&]<class T>() -> Kernel {
    return [count = c.shape(0)[-1], logarithm = c.op().name == "LogSoftmax"](RunContext& r) {
      const T* in = r.input(0).data<T>();
      T* out = r.output(0).mutable_data<T>();
      ParallelFor(r.input(0).size() / count, static_cast<double>(30 + count), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) SoftmaxRow(in + row * count, out + row * count, count, logarithm);
      });
    };
  });
}

void InferLrn(InferContext& c) {
  Require(c.attrs().Int("depth_radius") >= 0, "depth_radius is {}, but cannot be negative",
          c.attrs().Int("depth_radius"));
  c.set_shape(0, c.ShapeOfRank(0, 4));
}

Kernel LrnCpu(const PrepareContext& c) {
  return [channels = c.shape(0)[3], radius = std::min(c.attrs().Int("depth_radius"), c.shape(0)[3]),
          bias = c.attrs().Float("bias"), alpha = c.attrs().Float("alpha"),
          exponent = -c.attrs().Float("beta")](RunContext& r) {
    const float* in = r.input(0).data<float>();
    float* out = r.output(0).mutable_data<float>();
    const int64_t block = CeilDiv(1024, channels);  // Pixels that stay in the cache through all steps.
    const int64_t padded = channels + 2 * radius;
    ParallelFor(r.input(0).size() / channels, static_cast<double>(channels * (16 + radius)) / 4,
                [&](int64_t begin, int64_t end) {
                  using enum FloatFunction;
                  std::vector<float> squares(block * padded + 2 * radius);
                  std::vector<float> sums(block * padded);
                  for (int64_t first = begin; first < end; first += block) {
                    const int64_t pixels = std::min(block, end - first);
                    const cpu::FloatOperand x{in + first * channels, channels};
                    float* const factors = out + first * channels;
                    const auto update = [&](FloatFunction function, cpu::FloatOperand other) {
                      cpu::Apply(function, {{{factors, channels}, other}, factors, channels, pixels, channels});
                    };
                    cpu::Apply(kMul, {{x, x}, squares.data() + radius, padded, pixels, channels});
                    cpu::SumOfLine(squares.data(), 1, 2 * radius + 1, pixels * padded, alpha, sums.data());
                    cpu::Apply(kAdd, {{{sums.data(), padded}, {&bias, 0, true}}, factors, channels, pixels, channels});
                    update(exponent == -0.5F ? kRsqrt : kPow, {&exponent, 0, true});
                    update(kMul, x);
                  }
                });
  };
}

constexpr OpDef kOps[] = {
    OpDef{"FusedBatchNorm", "x: T; scale: T; offset: T; mean: T; variance: T",
          "y: T; batch_mean: T; batch_variance: T; reserve_space_1: T; reserve_space_2: T",
          "T: {float32}; epsilon: float = 0.0001; exponential_avg_factor: float = 1; data_format: {'NHWC', 'NCHW'} = "
          "'NHWC'; "
          "is_training: bool = true",
          InferBatchNorm, BatchNormCpu}
        .AliasOf("FusedBatchNormV3"),
    OpDef{"FusedBatchNormV2", "x: T; scale: U; offset: U; mean: U; variance: U",
          "y: T; batch_mean: U; batch_variance: U; reserve_space_1: U; reserve_space_2: U",
          "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; exponential_avg_factor: float = 1; "
          "data_format: {'NHWC', 'NCHW'} = 'NHWC'; is_training: bool = true",
          InferBatchNorm, BatchNormCpu, kWidensHalves}
        .AliasOf("FusedBatchNormV3"),
    {"FusedBatchNormV3", "x: T; scale: U; offset: U; mean: U; variance: U",
     "y: T; batch_mean: U; batch_variance: U; reserve_space_1: U; reserve_space_2: U; reserve_space_3: U",
     "T: {float16, bfloat16, float32}; U: {bfloat16, float32}; epsilon: float = 0.0001; exponential_avg_factor: float "
     "= 1; "
     "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'; is_training: bool = true",
     InferBatchNorm, BatchNormCpu, kWidensHalves},
    {"Softmax", "logits: T", "softmax: T", "T: {floats}", InferSoftmax, SoftmaxCpu, kWidensHalves},
    {"LogSoftmax", "logits: T", "logsoftmax: T", "T: {floats}", InferSoftmax, SoftmaxCpu, kWidensHalves},
    {"LRN", "input: T", "output: T",
     "depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; T: {float16, bfloat16, float32} = "
     "float32",
     InferLrn, LrnCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> NormalizationOps() { return kOps; }

}  // namespace tensorctl
