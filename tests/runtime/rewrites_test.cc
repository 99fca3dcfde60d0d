// Each rewrite is tested twice: that it fired, and that the results are those of the graph as written.
#include <gmock/gmock.h>

#include "tests/runtime/rewrite_test.h"

namespace tensorctl {
namespace {

class Rewrites : public RewriteTest {
 protected:
  std::string Conv(const std::string& input, const char* padding = "SAME", const char* op = "Conv2D") {
    return Op(op, {input, Weights({3, 3, 4, op == std::string("Conv2D") ? 4 : 1})},
              {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text(padding)}});
  }

  std::string BatchNorm(const std::string& input) {
    return Op("FusedBatchNormV3", {input, Weights({4}), Weights({4}), Weights({4}), Weights({4}, 0.5)},
              {{"is_training", false}});
  }

  const std::string x_ = Fed({2, 6, 8, 4});
};

TEST_F(Rewrites, AResidualBlockIsTwoConvolutions) {
  const std::string sum = Op("AddV2", {BatchNorm(Conv(x_)), BatchNorm(Op("BiasAdd", {Conv(x_), Weights({4})}))});
  EXPECT_EQ(StepsFor({Op("Relu", {sum})}), (Names{"@Conv", "@Conv"}));
}

TEST_F(Rewrites, AFetchedIntermediateEndsTheChain) {
  const std::string biased = Op("BiasAdd", {Conv(x_), Weights({4})});
  EXPECT_EQ(StepsFor({biased, Op("Relu", {biased})}), (Names{"@Conv", "@Elementwise"}));
}

TEST_F(Rewrites, ABatchNormAndAShortcutMayFollowTheActivation) {
  EXPECT_EQ(StepsFor({BatchNorm(Op("Relu6", {Conv(x_)}))}), Names{"@Conv"});
  const std::string sum = Op("AddV2", {x_, BatchNorm(Op("Tanh", {Conv(x_)}))});
  EXPECT_EQ(StepsFor({sum}), Names{"@Conv"});
  EXPECT_EQ(StepsFor({Op("Relu", {sum})}), (Names{"@Conv", "@Elementwise"}));
}

TEST_F(Rewrites, ScalingDoesNotMovePastAResidual) {
  EXPECT_EQ(StepsFor({Op("Mul", {Op("AddV2", {Conv(x_), x_}), Const(3)})}), (Names{"@Conv", "@Elementwise"}));
}

TEST_F(Rewrites, OnlyConstantsAlongTheChannelsAreBias) {
  feeds_[x_] = random_.Floats({1, 4, 4, 4});
  EXPECT_EQ(StepsFor({Op("AddV2", {Conv(x_), Weights({4, 1})})}), (Names{"@Conv", "@Elementwise"}));
  EXPECT_EQ(StepsFor({Op("Sub", {Weights({4}), Conv(x_)})}), (Names{"@Conv", "@Elementwise"}));
}

TEST_F(Rewrites, SwishAndGeluAreActivations) {
  const std::string y = Conv(x_, "SAME", "DepthwiseConv2dNative");
  EXPECT_EQ(StepsFor({Op("Mul", {y, Op("Sigmoid", {Op("Mul", {Const(1), y})})})}), Names{"@DepthwiseConv"});
  const auto gelu = [&](const std::string& curve) {
    return Op("Mul", {Op("Mul", {Const(0.5), y}), Op("AddV2", {Const(1), curve})});
  };
  EXPECT_EQ(StepsFor({gelu(Op("Erf", {Op("RealDiv", {y, Const(1.4142135)})}))}), Names{"@DepthwiseConv"});
  for (const std::string& scaled : {Op("Mul", {Op("Neg", {y}), Const(0.70710678)}), Op("Mul", {y, Const(-0.70710678)})})
    EXPECT_EQ(StepsFor({Op("Mul", {Op("Mul", {Const(0.5), y}), Op("Erfc", {scaled})})}), Names{"@DepthwiseConv"});
  const std::string mirrored = Op("Erfc", {Op("Mul", {y, Const(0.70710678)})});
  EXPECT_THAT(StepsFor({Op("Mul", {Op("Mul", {Const(0.5), y}), mirrored})}), testing::Contains("@Elementwise"));
  const auto tanh = [&](float cubic) {
    return Op(
        "Tanh",
        {Op("Mul", {Const(0.7978845608), Op("AddV2", {y, Op("Mul", {Const(cubic), Op("Pow", {y, Const(3)})})})})});
  };
  EXPECT_EQ(StepsFor({gelu(tanh(0.044715))}), Names{"@DepthwiseConv"});
  EXPECT_EQ(StepsFor({gelu(tanh(0.05))}), (Names{"@DepthwiseConv", "@Elementwise"}));
}

TEST_F(Rewrites, ALeakyReluIsAnActivationInEverySpelling) {
  const std::string y = Conv(x_);
  const std::string positive = Op("Relu", {y});
  const std::string mirrored = Op("Relu", {Op("Neg", {y})});
  for (const std::string& leaky :
       {Op("AddV2", {positive, Op("Mul", {Weights({1, 1, 4}), mirrored})}),
        Op("Sub", {positive, Op("Mul", {Const(0.3F), mirrored})}),
        Op("AddV2", {Op("Mul", {Op("Minimum", {y, Const(0)}), Weights({4})}), Op("Maximum", {y, Const(0)})}),
        Op("Maximum", {Op("Mul", {Const(0.1F), y}), y})})
    EXPECT_EQ(StepsFor({leaky}), Names{"@Conv"}) << leaky;
  for (const std::string& other : {Op("Sub", {mirrored, positive}), Op("Maximum", {Op("Mul", {Const(2), y}), y})})
    EXPECT_EQ(StepsFor({other}), (Names{"@Conv", "@Elementwise"})) << other;
}

TEST_F(Rewrites, PaddingAndDilationMoveIntoTheConvolution) {
  EXPECT_EQ(StepsFor({Conv(Op("Pad", {x_, Pairs({0, 0, 0, 1, 2, 1, 0, 0})}), "VALID")}), Names{"@Conv"});
  const std::string block = Const(Tensor::Vector<int32_t>({2, 3}));
  const std::string conv = Conv(Op("SpaceToBatchND", {x_, block, Pairs({2, 2, 3, 4})}), "VALID");
  EXPECT_EQ(StepsFor({Op("BatchToSpaceND", {conv, block, Pairs({0, 0, 0, 1})})}), Names{"@Conv"});
}

TEST_F(Rewrites, AMaximumTakesOverPaddingOnlyIfNothingIsNegative) {
  const auto pool = [&](const char* activation) {
    return Op("MaxPool", {Op("Pad", {Op(activation, {x_}), Pairs({0, 0, 1, 1, 1, 1, 0, 0})})},
              {{"ksize", Ints({1, 2, 2, 1})}, {"strides", Ints({1, 2, 2, 1})}, {"padding", Text("VALID")}});
  };
  EXPECT_EQ(StepsFor({pool("Relu")}), (Names{"@Elementwise", "MaxPool"}));
  EXPECT_EQ(StepsFor({pool("Tanh")}), (Names{"@Elementwise", "Pad", "MaxPool"}));
}

TEST_F(Rewrites, MatMulsFuseThroughReshapes) {
  const std::string matmul =
      Op("MatMul", {Op("Reshape", {x_, Const(Tensor::Vector<int32_t>({-1, 4}))}), Weights({4, 4})},
         {{"transpose_b", true}});
  EXPECT_EQ(StepsFor({Op("Tanh", {Op("BiasAdd", {Op("Reshape", {matmul, Op("Shape", {x_})}), Weights({4})})})}),
            (Names{"Reshape", "@Dense"}));
  const std::string einsum = Op("Einsum", {x_, Weights({8, 4, 3, 5})}, {{"equation", Text("abcd,cdef->abef")}});
  EXPECT_EQ(StepsFor({Op("AddV2", {einsum, Weights({3, 5})})}), (Names{"Reshape", "@Dense"}));
}

TEST_F(Rewrites, AnEinsumIsAMatMulWhateverIsKnownOfItsRows) {
  const auto einsum = [&](const std::string& x, const char* equation, Shape weights) {
    return Op("Einsum", {x, Weights(std::move(weights))}, {{"equation", Text(equation)}});
  };
  const std::string some = Op("GatherNd", {x_, Op("Where", {Op("Greater", {Op("Sum", {x_, Int(3)}), Const(0)})})});
  for (const std::string& y : {einsum(x_, "...d,ed->...e", {3, 4}), einsum(x_, "abcd,efcd->abef", {2, 3, 8, 4}),
                               einsum(some, "ad,def->aef", {4, 2, 3}), einsum(x_, "abcd,abcde->e", {2, 6, 8, 4, 3})}) {
    EXPECT_THAT(StepsFor({y}), testing::Contains("@Dense")) << y;
  }
  EXPECT_EQ(StepsFor({einsum(x_, "abcd,de->abec", {4, 3})}), Names{"Einsum"});
}

TEST_F(Rewrites, ALargeOffsetIsNotMergedWithAnything) {
  feeds_[x_] = Tensor::Scalar(1.7e9F).Reshaped({1, 1, 1, 1});
  const auto one = [&](float value) { return Const(Tensor::Vector<float>({value})); };
  const std::string y = Op("Conv2D", {x_, Const(Tensor::Scalar(1.0F).Reshaped({1, 1, 1, 1}))},
                           {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}});
  const std::string centred = Op("Sub", {y, Const(1.7e9F)});
  for (const std::string& zero :
       {Op("RealDiv", {centred, Const(1000)}), Op("Sub", {Op("RealDiv", {y, Const(1000)}), Const(1.7e6F)}),
        Op("Sub", {Op("AddV2", {centred, Const(1)}), Const(1)}),
        Op("Sub", {Op("FusedBatchNormV3", {y, one(0.3F), one(2), one(1.7e9F), one(7)}, {{"is_training", false}}),
                   Const(2)})}) {
    EXPECT_EQ(Fetch(feeds_, {zero})[0].data<float>()[0], 0) << zero;
  }
  feeds_[x_] = Tensor::Scalar(1e-30F).Reshaped({1, 1, 1, 1});
  EXPECT_FLOAT_EQ(Fetch(feeds_, {Op("Mul", {Op("Mul", {y, Const(1e30F)}), Const(1e30F)})})[0].data<float>()[0], 1e30F);
}

TEST_F(Rewrites, ALongElementwiseChainIsAFewPrograms) {
  std::string y = x_;
  for (int i = 0; i < 20; ++i) y = Op("Tanh", {Op(i % 2 == 0 ? "Mul" : "Sub", {y, Weights({i % 3 == 0 ? 8 : 1, 4})})});
  EXPECT_EQ(StepsFor({y}), Names(3, "@Elementwise"));
}

TEST_F(Rewrites, AConstantPredicateRemovesItsDeadBranch) {
  const std::string routed = Op("Switch", {x_, Op("Identity", {Const(Tensor::Scalar(true))})});
  EXPECT_EQ(StepsFor({Op("Merge", {Conv(routed), Op("Neg", {routed + ":1"})})}), Names{"@Elementwise"});
}

TEST_F(Rewrites, AConstantIfIsItsBranch) {
  for (const char* op : {"Relu", "Softmax"})
    model.graph.functions.push_back({.name = op + std::string("Fn"),
                                     .inputs = {{"x"}},
                                     .outputs = {{"y"}},
                                     .nodes = {{"last", op, {"x"}}},
                                     .returns = {{"y", "last:0"}}});
  const AttrMap branches = {{"then_branch", FunctionName{"ReluFn"}},
                            {"else_branch", FunctionName{"SoftmaxFn"}},
                            {"Tout", AttrList{DType::kFloat32}}};
  EXPECT_EQ(StepsFor({Op("If", {Const(Tensor::Scalar(true)), Conv(x_)}, branches)}), Names{"@Conv"});
  const std::string fails = Op("Assert", {Op("Less", {Op("Size", {x_}), Int(0)}), Int(1)});
  EXPECT_THAT(Refusal(feeds_, {Op("If", {Const(Tensor::Scalar(true)), x_, '^' + fails}, branches)}),
              testing::HasSubstr(fails));
}

TEST_F(Rewrites, AStackedListsShapeIsThatOfItsLengthAndItems) {
  const std::string rows = Const(Tensor::Vector<int32_t>({-1, 6, 8, 4}));
  const AttrMap floats = {{"element_dtype", DType::kFloat32}};
  const std::string list =
      Op("TensorListSetItem", {Op("TensorListReserve", {rows, Int(3)}, floats), Int(1), x_}, floats);
  const auto size = [&](const std::string& of) {
    return Op("Cast", {Op("Size", {Op("TensorListStack", {of, rows}, floats)})}, {{"DstT", DType::kFloat32}});
  };
  EXPECT_THAT(StepsFor({size(list)}), testing::Not(testing::Contains("Size")));
  EXPECT_THAT(StepsFor({size(Op("TensorListPushBack", {list, x_}, floats))}), testing::Contains("Size"));
}

TEST_F(Rewrites, TheItemsOfOneListSayNothingOfAnother) {
  const std::string any_shape = Int(-1);
  const AttrMap floats = {{"element_dtype", DType::kFloat32}};
  const std::string sides = Op("Switch", {any_shape, Op("Greater", {Op("Size", {Op("Where", {x_})}), Int(0)})});
  const std::string written =
      Op("TensorListSetItem",
         {Op("TensorListReserve", {any_shape, Int(3), "^" + Op("Identity", {sides})}, floats), Int(1), x_}, floats);
  const std::string zeros = Op(
      "TensorListReserve", {Const(Tensor::Vector<int32_t>({5})), Int(3), "^" + Op("Identity", {sides + ":1"})}, floats);
  const std::string stack = Op("TensorListStack", {Op("Merge", {written, zeros}), any_shape}, floats);
  EXPECT_EQ(Fetch(feeds_, {stack})[0].shape(), (Shape{3, 5}));
}

TEST_F(Rewrites, RandomGraphsKeepTheirResults) {
  for (int round = 0; round < 60; ++round) {
    Names values = {x_};
    const auto any = [&] {
      return values[values.size() - random_.Between(1, std::min<int64_t>(4, std::ssize(values)))];
    };
    const auto pick = [&](const Names& ops) { return ops[random_.Between(0, std::ssize(ops) - 1)]; };
    for (int i = 0; i < 14; ++i) {
      const std::string binary = pick({"AddV2", "AddV2", "Mul", "Sub", "Maximum", "Minimum"});
      values.push_back(pick({Conv(any()), BatchNorm(any()),
                             Op(pick({"Relu", "Relu6", "Tanh", "LeakyRelu", "Identity", "Softmax"}), {any()}),
                             Op(binary, {any(), any()}), Op(binary, {any(), Weights({random_.OneOf({1, 4})})}),
                             Op("Reshape", {any(), Op("Shape", {any()})})}));
    }
    EXPECT_FALSE(StepsFor({values.back(), any(), Op("Neg", {any()})}).empty());
  }
}

}  // namespace
}  // namespace tensorctl
