// The rewrites and plans that save moving data: that each applies, and that results are those of the graph as written.
#include <gmock/gmock.h>

#include "tests/runtime/rewrite_test.h"

namespace tensorctl {
namespace {

class LayoutRewrites : public RewriteTest {
 protected:
  std::string Conv(const std::string& x, Shape filter, const char* padding = "SAME", const char* format = "NHWC") {
    return Op("Conv2D", {x, Weights(std::move(filter))},
              {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text(padding)}, {"data_format", Text(format)}});
  }
  std::string Concat(Names pieces, int32_t axis) {
    pieces.push_back(Int(axis));
    return Op("ConcatV2", std::move(pieces));
  }
};

TEST_F(LayoutRewrites, ANetworkWithChannelsFirstIsTransposedOnlyAtItsStart) {
  const auto conv = [&](const std::string& x, int64_t channels) {
    return Transpose(Conv(Transpose(x, {0, 2, 3, 1}), {3, 3, channels, 4}, "VALID"), {0, 3, 1, 2});
  };
  const std::string first = Op("Relu", {Op("Mul", {conv(Fed({2, 3, 9, 8}), 3), Weights({4, 1, 1})})});
  const std::string padded = Op("Pad", {first, Pairs({0, 0, 0, 0, 1, 1, 1, 1})});
  const std::string sum = Op("AddV2", {conv(padded, 4), first});
  EXPECT_EQ(WorkFor({Op("Mean", {sum, Vector({2, 3})})}), (Names{"Transpose", "@Conv", "@Conv", "Mean"}));
}

TEST_F(LayoutRewrites, TransposesSinkThroughRandomGraphs) {
  for (int round = 0; round < 100; ++round) {
    Names values = {Fed({4, 4, 4})};
    const auto any = [&] { return values[std::max<int64_t>(std::ssize(values) - random_.OneOf({1, 1, 2, 3}), 0)]; };
    const auto axis = [&] { return static_cast<int32_t>(random_.Between(-3, 2)); };
    const auto cube = [&](const std::string& x) { return Op("Slice", {x, Vector({0, 0, 0}), Vector({4, 4, 4})}); };
    for (int i = 0; i < 10; ++i) {
      const int64_t kind = random_.Between(0, 8);
      const std::vector<int32_t> orders[] = {{0, 2, 1}, {1, 2, 0}, {2, 0, 1}};
      if (kind < 3) values.push_back(Transpose(any(), orders[kind]));
      if (kind == 3) values.push_back(Op("Sub", {any(), any()}));
      if (kind == 4) values.push_back(Op("BiasAdd", {Op("Tanh", {any()}), Weights({4})}));
      if (kind == 5)
        values.push_back(Op("Sub", {any(), Op("Max", {any(), Int(axis())}, {{"keep_dims", round % 2 == 0}})}));
      if (kind == 6) values.push_back(Op("Mul", {Weights({4, random_.OneOf({1, 4})}), any()}));
      if (kind == 7) values.push_back(cube(Transpose(Op("Pad", {any(), Pairs({1, 0, 0, 1, 2, 0})}), orders[1])));
      if (kind == 8) values.push_back(cube(Transpose(Concat({any(), any()}, axis()), orders[2])));
    }
    EXPECT_FALSE(StepsFor({Op("Neg", {values.back()}), any()}).empty());
  }
}

TEST_F(LayoutRewrites, AShuffleInterleavesTwoGroupsOfChannels) {
  const std::string x = Fed({3, 2, 19});
  const Tensor got = Fetch(feeds_, {Transpose(x, {0, 2, 1})})[0];
  for (int64_t i = 0; i < got.size(); ++i)
    ASSERT_EQ(got.data<float>()[i], feeds_[x].data<float>()[i / 38 * 38 + i % 2 * 19 + i % 38 / 2]) << i;
}

TEST_F(LayoutRewrites, ACausalDilatedConvolutionAlongOneAxisIsOneStep) {
  const std::string padded = Op("Pad", {Fed({2, 30, 4}), Pairs({0, 0, 8, 0, 0, 0})});
  const std::string blocks = Op("SpaceToBatchND", {padded, Vector({4}), Pairs({0, 2})});
  const std::string conv = Conv(Op("ExpandDims", {blocks, Int(-3)}), {1, 3, 4, 6}, "VALID");
  const std::string line = Op("Squeeze", {conv}, {{"squeeze_dims", Ints({-3})}});
  EXPECT_EQ(WorkFor({Op("Tanh", {Op("BatchToSpaceND", {line, Vector({4}), Pairs({0, 2})})})}), Names{"@Conv"});
}

TEST_F(LayoutRewrites, ConvolutionsWriteIntoTheirConcatenation) {
  const std::string x = Fed({2, 7, 6, 5});
  const std::string left = Op("Relu", {Conv(x, {3, 3, 5, 16})});
  const std::string up = Op("Conv2DBackpropInput", {Vector({2, 7, 6, 3}), Weights({3, 3, 3, 4}), Fed({2, 4, 3, 4})},
                            {{"strides", Ints({1, 2, 2, 1})}, {"padding", Text("SAME")}});
  const std::string joined = Concat({left, x, up, Conv(x, {1, 1, 5, 31})}, 3);
  EXPECT_EQ(WorkFor({joined}), Names{"@JoinedConvs"});
  EXPECT_EQ(WorkFor({joined, left}), (Names{"@Conv", "@JoinedConvs"}));
}

TEST_F(LayoutRewrites, ADenseBlockStoresNeitherItsConcatenationsNorTheirNorms) {
  std::string all = Fed({2, 7, 6, 17});
  int64_t channels = 17;
  const auto squeeze = [&] {
    const std::string normed = Op("AddV2", {Op("Mul", {all, Weights({channels})}), Weights({channels})});
    return Op("Tanh", {Conv(Op("Relu", {normed}), {1, 1, channels, 9})});
  };
  for (; channels < 40; channels += 9) all = Concat({all, squeeze()}, -1);
  EXPECT_EQ(WorkFor({squeeze()}), Names(4, "@PrologueConv"));
}

TEST_F(LayoutRewrites, PiecesThatAreOneRunAreNotCopied) {
  const auto made = [&](Shape shape) { return Op("Softmax", {Fed(std::move(shape))}); };
  const auto halves = [&](const std::string& x, int32_t axis) {
    const std::string split = Op("Split", {Int(axis), x}, {{"num_split", int64_t{2}}});
    return Op("Sub", {split, split + ":1"});
  };
  EXPECT_THAT(WorkFor({halves(Concat({made({1, 3, 4}), made({1, 5, 4})}, 1), 1)}),
              testing::ElementsAre("Softmax", "Softmax", "@Elementwise"));
  EXPECT_THAT(WorkFor({halves(Concat({made({2, 3, 4}), made({2, 5, 4})}, 1), 1)}),
              testing::IsSupersetOf({"ConcatV2", "Split"}));
}

// The graph as written has its pieces nested too, so these are checked by arithmetic of their own.
TEST_F(LayoutRewrites, NestedPiecesKeepTheirValuesForAsLongAsTheyAreRead) {
  for (int round = 0; round < 200; ++round) {
    const std::string x = Fed({6});
    std::vector<std::pair<std::string, std::vector<float>>> made = {
        {x, {feeds_[x].data<float>(), feeds_[x].data<float>() + 6}}};
    const auto any = [&] { return made[random_.Between(0, std::ssize(made) - 1)]; };
    for (int i = 0; i < 16; ++i) {
      auto [name, values] = any();
      const int64_t kind = random_.Between(0, 2);
      if (kind == 0) {
        name = Op("AddV2", {name, Const(static_cast<float>(i))});
        for (float& value : values) value += static_cast<float>(i);
      } else if (kind == 1) {
        const auto [other, more] = any();
        name = Concat({name, other}, 0);
        values.insert(values.end(), more.begin(), more.end());
      } else {
        const auto first = static_cast<int32_t>(random_.Between(0, std::ssize(values) - 1));
        name = Op("Slice", {name, Vector({first}), Vector({-1})});
        values.erase(values.begin(), values.begin() + first);
      }
      made.emplace_back(name, values);
    }
    const std::array wanted = {made.back(), any(), any()};
    Names fetches;
    for (const auto& [name, values] : wanted) fetches.push_back(Op("AddV2", {name, Const(0)}));
    const std::vector<Tensor> got = Fetch({{x, feeds_[x]}}, fetches);
    for (size_t i = 0; i < wanted.size(); ++i) ASSERT_TRUE(Close(got[i], Tensor::Vector(wanted[i].second))) << round;
    model.graph.nodes.clear();
  }
}

}  // namespace
}  // namespace tensorctl
