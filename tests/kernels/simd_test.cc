// The float32 kernels against plain loops, on every SIMD target that the machine runs.
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/direct.h"
#include "kernels/cpu/float_program.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/pooling.h"
#include "kernels/cpu/separable.h"
#include "kernels/cpu/simd/patches.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"
#include "tests/kernels/on_each_target.h"

namespace tensorctl::cpu {
namespace {

using enum FloatFunction;

class Simd : public OnEachTarget {
 protected:
  WindowAxis Axis(int64_t input, int64_t taps, int64_t stride, int64_t dilation) {
    WindowAxis axis{input, 1, taps, stride, dilation};
    const int64_t extent = axis.reach();
    axis.pad_before = random_.Between(0, extent - 1);
    axis.output = std::max<int64_t>(input + axis.pad_before + random_.Between(0, extent - 1) - extent, 0) / stride + 1;
    return axis;
  }

  ConvShape RandomShape(int64_t groups, int64_t channels, int64_t filters) {
    ConvShape shape{{random_.Between(1, 2), {}, groups * channels}, groups * filters, groups};
    for (int axis = random_.OneOf({0, 1, 1, 1, 2}); axis < 3; ++axis) {
      shape.axes[axis] = Axis(random_.Between(1, axis == 0 ? 3 : 16),
                              random_.OneOf({1, 2, 3, 3, axis == 0 ? 1 : 5, axis == 2 ? 7 : 1}),
                              random_.OneOf({1, 1, 2, 3}), random_.OneOf({1, 1, 1, 2}));
    }
    return shape;
  }

  // With a scale, bias, residual, clamp and activation. Weights are kept from the second run on, and read in
  // turns from either end.
  void Check(const ConvShape& shape, const std::function<Convolution(const ConvShape&, const Filter&)>& prepare,
             bool transposed = false) {
    Shape from = {shape.input_pixels(), shape.channels};
    Shape to = {shape.output_pixels(), shape.filters};
    if (transposed) std::swap(from, to);
    const Tensor input = random_.Floats(from);
    const Tensor filter = random_.Floats({shape.taps(), shape.channels / shape.groups, shape.filters});
    const Tensor residual = random_.Floats(to);
    Epilogue epilogue(to[1]);
    std::ranges::copy(random_.Floats({to[1]}).values<float>(), epilogue.scale.begin());
    std::ranges::copy(random_.Floats({to[1]}).values<float>(), epilogue.bias.begin());
    epilogue.low = -2;
    epilogue.activation = kLeaky;
    epilogue.slope = epilogue.bias;
    Tensor want(DType::kFloat32, to);
    (transposed ? ConvolveTransposed : Convolve)(shape, input, filter, want);
    for (int64_t i = 0; i < want.size(); ++i) {
      float& value = want.mutable_data<float>()[i];
      value = std::max(value * epilogue.scale[i % to[1]] + epilogue.bias[i % to[1]] + residual.data<float>()[i], -2.0F);
      value *= value > 0 ? 1 : epilogue.slope[i % to[1]];
    }
    const Convolution convolution = prepare(shape, {filter});
    Tensor first;
    for (int run = 0; run < 3; ++run) {
      Tensor got = random_.Floats(to);
      convolution(input.data<float>(), {got.mutable_data<float>(), to[1], &epilogue, residual.data<float>()});
      ASSERT_TRUE(Close(got, want)) << ToString(from) << " to " << ToString(to) << ", run " << run;
      if (run == 0) first = got;
      ASSERT_TRUE(Identical(got, first)) << "run " << run;
    }
  }

  // For an epilogue that has only a bias.
  static Tensor RunPlainly(const ConvStage& stage, const Tensor& input) {
    Tensor out(DType::kFloat32, {stage.shape.output_pixels(), stage.shape.filters});
    Convolve(stage.shape, input, stage.filter.tensor, out);
    for (int64_t i = 0; i < out.size(); ++i) out.mutable_data<float>()[i] += stage.epilogue.bias[i % out.dim(1)];
    return out;
  }
};

TEST_P(Simd, MatMuls) {
  for (int round = 0; round < 150; ++round) {
    const MatMulShape shape{random_.OneOf({0, 1, 2, 3, 5, 7, 8, 12, 13, 29, 400}),
                            random_.OneOf({0, 1, 7, 16, 17, 33, 48, 64, 65, 150, 260}),
                            random_.OneOf({0, 1, 3, 16, 67, 530}), round % 2 == 1, round % 3 == 1};
    const Tensor a = random_.Floats({shape.m, shape.k});
    const Tensor b = random_.Floats({shape.k, shape.n});
    Tensor got = random_.Floats({shape.m, shape.n});
    Tensor want(DType::kFloat64, got.shape());
    MatMul(DType::kFloat32, shape, a.bytes(), b.bytes(), got.mutable_bytes());
    MatMul(DType::kFloat64, shape, Cast(a, DType::kFloat64).bytes(), Cast(b, DType::kFloat64).bytes(),
           want.mutable_bytes());
    ASSERT_TRUE(Close(got, Cast(want, DType::kFloat32))) << shape.m << "x" << shape.k << "x" << shape.n;
  }
}

TEST_P(Simd, DirectAndGroupedConvolutions) {
  for (int round = 0; round < 50; ++round) {
    Check(RandomShape(random_.OneOf({1, 1, 2, 5}), random_.OneOf({1, 3, 8, 30}), random_.OneOf({1, 7, 16, 33, 70})),
          [](const ConvShape& shape, const Filter& filter) { return DirectConvolution(shape, filter); });
  }
}

TEST_P(Simd, WidenedConvolutions) {
  for (int round = 0; round < 30; ++round) {
    ConvShape shape = RandomShape(1, random_.OneOf({1, 3, 8}), random_.OneOf({1, 3, 8}));
    const int64_t pixels = random_.OneOf({2, 3, 8});
    shape.axes[2] = Axis(random_.Between(1, 30), random_.Between(1, 7), random_.Between(1, 3), 1);
    shape.axes[2].output = CeilDiv(shape.width().output, pixels) * pixels;
    Check(shape, [&](const ConvShape& /*same*/, const Filter& filter) {
      return PrepareWidenedConvolution(shape, filter, pixels);
    });
  }
}

TEST_P(Simd, DepthwiseConvolutions) {
  for (int round = 0; round < 80; ++round) {
    Check(RandomShape(random_.OneOf({1, 7, 16, 17, 40}), 1, random_.OneOf({1, 1, 3})), PrepareDepthwiseConvolution);
  }
}

TEST_P(Simd, SmallGroupsShareAVector) {
  int runs = 0;
  for (int round = 0; round < 60; ++round) {
    const int64_t channels = random_.OneOf({2, 4, 8});
    const ConvShape shape = RandomShape(random_.OneOf({4, 8, 12, 32}), channels, channels);
    if (!RunsDepthwise(shape)) continue;
    Check(shape, PrepareDepthwiseConvolution);
    ++runs;
  }
  EXPECT_TRUE(runs > 0 || GetParam() == "plain");
}

TEST_P(Simd, TransposedConvolutions) {
  for (int round = 0; round < 40; ++round) {
    Check(RandomShape(1, random_.OneOf({1, 7, 16, 20}), random_.OneOf({1, 5, 17})), PrepareTransposedConvolution, true);
  }
}

TEST_P(Simd, TransposedConvolutionsWhoseWindowsTile) {
  ConvShape shape{{2, {}, 20}, 9};
  shape.axes[1] = {.input = 6, .output = 3, .taps = 2, .stride = 2};
  shape.axes[2] = {.input = 39, .output = 13, .taps = 3, .stride = 3};
  Check(shape, PrepareTransposedConvolution, true);
}

TEST_P(Simd, WinogradConvolutions) {
  for (int round = 0; round < 48; ++round) {
    const int form = round % static_cast<int>(std::size(kPatchForms));
    const int64_t line_axis = random_.Between(1, 2);
    ConvShape shape{{random_.Between(1, 2), {}, random_.OneOf({1, 16, 19, 40})}, random_.OneOf({3, 16, 65, 130})};
    for (int axis = 1; axis < 3; ++axis) {
      const bool has_taps = kPatchForms[form].is_square || axis == line_axis;
      shape.axes[axis] =
          Axis(random_.Between(1, 20), has_taps ? kPatchForms[form].taps : 1, 1, random_.OneOf({1, 1, 2, 3}));
    }
    if (round % 5 == 0) shape.axes[0] = Axis(3, random_.Between(1, 3), 1, 1);
    Check(shape, [&](const ConvShape& /*same*/, const Filter& filter) {
      return PrepareWinogradConvolution(shape, filter, form);
    });
  }
}

TEST_P(Simd, SeparableBlocks) {
  for (int round = 0; round < 40; ++round) {
    // Large ones take several chunks, small ones blocks of channels.
    const bool is_large = round % 8 == 0;
    const int64_t channels = random_.OneOf({5, 32, 70, 150});
    const auto stage = [&](const ConvShape& before, int64_t taps, int64_t stride, int64_t filters, int64_t groups) {
      ConvShape shape{{before.batch, {}, before.filters}, filters, groups};
      for (int axis = 1; axis < 3; ++axis)
        shape.axes[axis] = Axis(before.axes[axis].output, taps, stride, groups > 1 ? random_.OneOf({1, 1, 2}) : 1);
      Epilogue epilogue(filters);
      std::ranges::copy(random_.Floats({filters}).values<float>(), epilogue.bias.begin());
      return ConvStage{shape, {random_.Floats({shape.taps(), shape.channels / groups, filters})}, epilogue};
    };
    ConvShape start{{random_.OneOf({1, 1, 3})}, round % 3 == 2 ? channels : random_.OneOf({3, 8})};
    for (int axis = 1; axis < 3; ++axis) start.axes[axis].output = random_.Between(1, 12) + (is_large ? 30 : 0);
    std::optional<ConvStage> expand;
    if (round % 3 != 2) expand = stage(start, random_.OneOf({1, 1, 3}), random_.OneOf({1, 1, 2}), channels, 1);
    SeparableStages stages{expand, stage(expand ? expand->shape : start, random_.OneOf({1, 3, 3, 5}),
                                         random_.OneOf({1, 1, 2, 3}), channels, channels)};
    if (round % 5 < 3) stages.project = stage(stages.depthwise.shape, 1, 1, random_.OneOf({7, 24, 80}), 1);

    const Tensor input = random_.Floats({start.output_pixels(), start.filters});
    const Tensor filtered = RunPlainly(stages.depthwise, expand ? RunPlainly(*expand, input) : input);
    const Tensor want = stages.project ? RunPlainly(*stages.project, filtered) : filtered;
    Tensor want_means = Tensor::Zeros(DType::kFloat32, {start.batch, channels});
    const int64_t pixels = filtered.dim(0) / start.batch;
    for (int64_t i = 0; i < filtered.size(); ++i)
      want_means.mutable_data<float>()[i / channels / pixels * channels + i % channels] +=
          filtered.data<float>()[i] / static_cast<float>(pixels);
    const Separable separable = PrepareSeparable(stages);
    for (int run = 0; run < 2; ++run) {
      Tensor got = random_.Floats(want.shape());
      Tensor means = random_.Floats(want_means.shape());
      separable(input.data<float>(), nullptr, got.mutable_data<float>(), means.mutable_data<float>());
      ASSERT_TRUE(Close(got, want)) << "round " << round;
      ASSERT_TRUE(Close(means, want_means)) << "round " << round;
    }
  }
}

TEST(SeparableCosts, OnlyWeightsThatStayInTheCacheAreReadForEachSmallChunk) {
  for (const int64_t channels : {16, 96, 144, 384, 728, 960, 1536}) {
    for (const int64_t filters : {16, 24, 64, 160, 320, 728, 2048}) {
      bool pays = false;
      for (const int64_t pixels : {7, 19, 56, 200, 2000}) {
        const bool now = ProjectsInChunks(channels, filters, pixels);
        EXPECT_TRUE(now || !pays) << "a larger chunk lost, for " << channels << " by " << filters;
        EXPECT_TRUE(now || channels * filters > 64 * 1024) << channels << " by " << filters;
        pays = now;
      }
      EXPECT_TRUE(pays);
    }
  }
  EXPECT_FALSE(ProjectsInChunks(728, 728, 57));  // Xception's middle.
}

TEST_P(Simd, Pools) {
  for (int round = 0; round < 40; ++round) {
    Window window{2, {}, random_.OneOf({1, 7, 16, 21})};
    for (int axis = 1; axis < 3; ++axis)
      window.axes[axis] = Axis(random_.Between(1, 20), random_.OneOf({1, 2, 3, 4, 9}), random_.Between(1, 3), 1);
    const Tensor input = random_.Floats({window.input_pixels(), window.channels});
    for (const auto pool : {MaxPool, AveragePool}) {
      Tensor got(DType::kFloat32, {window.output_pixels(), window.channels});
      Tensor want(DType::kFloat64, got.shape());
      pool(window, input, got);
      pool(window, Cast(input, DType::kFloat64), want);
      ASSERT_TRUE(Close(got, Cast(want, DType::kFloat32)));
    }
  }
}

TEST_P(Simd, SoftmaxAndMoments) {
  for (int64_t count : {1, 7, 16, 17, 32, 33, 100}) {
    const Tensor row = random_.Floats({count}, 90, 110);
    double total = 0;
    double sum = 0;
    double squares = 0;
    for (double value : row.values<float>()) {
      total += std::exp(value);
      sum += value;
      squares += value * value;
    }
    Tensor got(DType::kFloat32, {count});
    for (bool logarithm : {false, true}) {
      SoftmaxRow(row.data<float>(), got.mutable_data<float>(), count, logarithm);
      const double want = std::exp(static_cast<double>(row.data<float>()[count - 1])) / total;
      EXPECT_NEAR(got.data<float>()[count - 1], logarithm ? std::log(want) : want, 1e-5);
    }
    const double mean = sum / static_cast<double>(count);
    EXPECT_NEAR(MomentsOfRow(row.data<float>(), count).mean, mean, 1e-4);
    EXPECT_NEAR(MomentsOfRow(row.data<float>(), count).variance, squares / static_cast<double>(count) - mean * mean,
                1e-3);
  }
}

TEST_P(Simd, ProgramsBroadcastTheirInputs) {
  for (int round = 0; round < 100; ++round) {
    const Shape shape = {random_.Between(1, 5), random_.OneOf({1, 3, 40}), random_.OneOf({1, 3, 17, 600})};
    std::vector<Shape> shapes = {shape, shape.Slice(static_cast<int>(random_.Between(0, 3))), shape};
    for (int axis = 0; axis < 3; ++axis) shapes[2].Set(axis, random_.OneOf({1, shape[axis]}));
    const Tensor in[] = {random_.Floats(shapes[0]), random_.Floats(shapes[1]), random_.Floats(shapes[2])};
    Tensor got(DType::kFloat32, shape);
    FloatProgramPlan({{kSub, 1, 0}, {kMul, 3, 2}, {kMaximum, 4, 3}}, shape, shapes)
        .Run(std::array{in[0].data<float>(), in[1].data<float>(), in[2].data<float>()}, got.mutable_data<float>());
    const Tensor b = Broadcast(in[1], shape);
    const Tensor c = Broadcast(in[2], shape);
    Tensor want = in[0].Clone();
    for (int64_t i = 0; i < want.size(); ++i) {
      const float difference = b.data<float>()[i] - in[0].data<float>()[i];
      want.mutable_data<float>()[i] = std::max(difference * c.data<float>()[i], difference);
    }
    ASSERT_TRUE(Close(got, want)) << ToString(shapes[1]) << ToString(shapes[2]);
  }
}

TENSORCTL_TEST_ON_EACH_TARGET(Simd);

}  // namespace
}  // namespace tensorctl::cpu
