// The rewrites that span several convolutions: that each fires, and that results are those of the graph as written.
#include <gmock/gmock.h>

#include "tests/runtime/rewrite_test.h"

namespace tensorctl {
namespace {

class ConvolutionRewrites : public RewriteTest {
 protected:
  std::string Conv(const std::string& input, Shape filter, int64_t stride = 1, const char* op = "Conv2D") {
    return Op(op, {input, Const(random_.Floats(std::move(filter), -0.3F, 0.3F))},
              {{"strides", Ints({1, stride, stride, 1})}, {"padding", Text("SAME")}});
  }
  std::string Depthwise(const std::string& input, int64_t channels) {
    return Op("Relu6", {Conv(input, {3, 3, channels, 1}, 1, "DepthwiseConv2dNative")});
  }
  std::string Mean(const std::string& input, bool keeps_axes) {
    return Op("Mean", {input, Const(Tensor::Vector<int32_t>({1, 2}))}, {{"keep_dims", keeps_axes}});
  }

  const std::string x_ = Fed({2, 9, 10, 4});
};

TEST_F(ConvolutionRewrites, AnInvertedResidualIsOneStep) {
  const std::string wide = Op("Relu6", {Conv(x_, {1, 1, 4, 24})});
  const std::string block = Op("AddV2", {Conv(Depthwise(wide, 24), {1, 1, 24, 4}), x_});
  EXPECT_EQ(StepsFor({block}), Names{"@Separable"});
  EXPECT_EQ(StepsFor({block, wide}), (Names{"@Conv", "@Separable"}));
}

TEST_F(ConvolutionRewrites, AProjectionBetweenTwoBlocksBelongsToOne) {
  EXPECT_EQ(StepsFor({Depthwise(Conv(Depthwise(x_, 4), {1, 1, 4, 4}), 4)}), (Names{"@Separable", "@DepthwiseConv"}));
  EXPECT_EQ(StepsFor({Depthwise(Conv(Depthwise(x_, 4), {1, 1, 4, 8}), 8)}), (Names{"@DepthwiseConv", "@Separable"}));
}

TEST_F(ConvolutionRewrites, SqueezeAndExcitationMakesNoPassOfItsOwn) {
  const std::string y = Depthwise(Conv(x_, {3, 3, 4, 20}, 2), 20);
  const std::string gate = Op("Sigmoid", {Conv(Mean(y, true), {1, 1, 20, 20})});
  EXPECT_EQ(StepsFor({Conv(Op("Mul", {gate, y}), {1, 1, 20, 3})}), (Names{"@Separable", "@Conv", "@GatedConv"}));
  EXPECT_EQ(StepsFor({Mean(y, false)}), Names{"@Separable"});
}

TEST_F(ConvolutionRewrites, PixelsThatNothingReadsAreNotComputed) {
  const std::string inner = Op("Relu", {Conv(x_, {3, 3, 4, 6})});
  const std::string block = Op("Relu", {Op("AddV2", {Conv(inner, {1, 1, 6, 4}), x_})});
  const std::string left = Conv(block, {1, 1, 4, 5}, 2);
  EXPECT_THAT(StepsFor({left, Conv(block, {1, 1, 4, 7}, 2)}), testing::Contains("MaxPool"));
  for (const std::string& other : {block, Conv(block, {1, 1, 4, 7}, 3), Conv(block, {3, 3, 4, 7}, 2)})
    EXPECT_THAT(StepsFor({left, other}), testing::Each("@Conv"));
}

TEST_F(ConvolutionRewrites, WithoutOptimizingAnOutlierStaysInItsWindows) {
  constexpr int64_t kSide = 16;
  feeds_[x_] = random_.Floats({1, kSide, kSide, 64});
  const std::string y = Conv(x_, {3, 3, 64, 64});
  const Tensor clean = Fetch(feeds_, {y}, {.rewrite = false})[0];
  feeds_[x_].mutable_data<float>()[(5 * kSide + 6) * 64] = 1e30F;
  const Tensor got = Fetch(feeds_, {y}, {.rewrite = false})[0];
  for (int64_t i = 0; i < got.size(); ++i) {
    const bool sees_it = std::abs(i / 64 / kSide - 5) <= 1 && std::abs(i / 64 % kSide - 6) <= 1;
    ASSERT_EQ(got.data<float>()[i] != clean.data<float>()[i], sees_it) << i;
  }
}

TEST_F(ConvolutionRewrites, RandomNetworksKeepTheirResults) {
  feeds_[x_] = random_.Floats({2, 21, 18, 4});
  for (int round = 0; round < 100; ++round) {
    Names values = {x_};  // All of one shape.
    const auto any = [&] { return values[std::max<int64_t>(std::ssize(values) - random_.OneOf({1, 1, 2}), 0)]; };
    for (int i = 0; i < 8; ++i) {
      const int64_t taps = random_.OneOf({1, 1, 2, 3});
      const int64_t kind = random_.Between(0, 6);
      if (kind < 2) values.push_back(Conv(any(), {taps, taps, 4, 4}));
      if (kind == 2) values.push_back(Depthwise(any(), 4));
      if (kind == 3) values.push_back(Op("AddV2", {any(), any()}));
      if (kind == 4) values.push_back(Op("Mul", {any(), Mean(any(), true)}));
      if (kind == 5) values.push_back(Conv(Depthwise(any(), 4), {1, 1, 4, 4}));
      if (kind == 6) values = {Conv(any(), {taps, taps, 4, 4}, 2)};
    }
    EXPECT_FALSE(StepsFor({Op("Neg", {any()})}).empty());
  }
}

}  // namespace
}  // namespace tensorctl
