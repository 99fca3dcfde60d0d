// Attention, norms and caches as each library spells them: that they fuse, and that results are those of the graph as
// written.
#include <gmock/gmock.h>

#include "tests/runtime/rewrite_test.h"

namespace tensorctl {
namespace {

using testing::Contains;
using testing::Not;

class TransformerRewrites : public RewriteTest {
 protected:
  std::string Heads(const std::string& x, int32_t steps, int32_t heads, int32_t depth) {
    return Transpose(Reshape(x, {-1, steps, heads, depth}), {0, 2, 1, 3});
  }
  std::string Scores(const std::string& query, const std::string& key) {
    return Op("BatchMatMulV2", {query, key}, {{"adj_y", true}});
  }
  std::string Einsum(const char* equation, const std::string& a, const std::string& b) {
    return Op("Einsum", {a, b}, {{"equation", Text(equation)}});
  }
  std::string Mean(const std::string& x, int32_t axis = -1) {
    return Op("Mean", {x, Int(axis)}, {{"keep_dims", true}});
  }
  std::string Rsqrt(const std::string& x) { return Op("Rsqrt", {Op("AddV2", {x, Const(1e-3F)})}); }

  // True on and below the diagonal.
  static Tensor Causal(int64_t steps) {
    Tensor mask(DType::kBool, {steps, steps});
    for (int64_t i = 0; i < mask.size(); ++i) mask.mutable_data<bool>()[i] = i % steps <= i / steps;
    return mask;
  }
};

TEST_F(TransformerRewrites, BertsAttentionTakesItsHeadsInPlace) {
  for (int round = 0; round < 30; ++round) {
    const auto pick = [&](std::initializer_list<int64_t> choices) {
      return static_cast<int32_t>(random_.OneOf(choices));
    };
    const int32_t batch = pick({1, 2});
    const int32_t heads = pick({1, 3});
    const int32_t queries = pick({1, 5, 24, 101});
    const int32_t keys = pick({8, 17, 64, 65, 300});
    const int32_t depth = pick({1, 7, 16, 40});
    const int32_t value_depth = pick({3, 16, 70});
    const std::string scores = Scores(Heads(Fed({batch, queries, heads * depth}), queries, heads, depth),
                                      Heads(Fed({batch, keys, heads * depth}), keys, heads, depth));
    const std::string biased =
        Op("AddV2", {Op("RealDiv", {scores, Const(0.7F)}),
                     Fed({pick({1, batch}), pick({1, heads}), pick({1, queries}), pick({1, keys, keys})})});
    const std::string weighed =
        Op("BatchMatMulV2",
           {Op("Softmax", {biased}), Heads(Fed({batch, keys, heads * value_depth}), keys, heads, value_depth)});
    EXPECT_THAT(WorkFor({Reshape(Transpose(weighed, {0, 2, 1, 3}), {batch, queries, -1})}),
                testing::ElementsAre("@Attention"))
        << "round " << round;
  }
}

TEST_F(TransformerRewrites, KerasSpellsAttentionWithEinsums) {
  const std::string scores = Einsum("aecd,abcd->acbe", Fed({2, 9, 3, 8}), Fed({2, 7, 3, 8}));
  const std::string weights = Op("Softmax", {Op("AddV2", {scores, Fed({2, 1, 7, 9})})});
  const std::string result = Einsum("acbe,aecd->abcd", weights, Fed({2, 9, 3, 5}));
  EXPECT_EQ(WorkFor({result}), Names{"@Attention"});
  EXPECT_THAT(WorkFor({result, weights}), Not(Contains("@Attention")));
}

TEST_F(TransformerRewrites, GptSplitsOneProjectionAndMasksByASelect) {
  const std::string parts = Op("Split", {Int(2), Fed({2, 10, 3 * 4 * 8})}, {{"num_split", int64_t{3}}});
  const std::string scores = Scores(Heads(parts, 10, 4, 8), Heads(parts + ":1", 10, 4, 8));
  const std::string masked = Op("SelectV2", {Const(Causal(10)), scores, Const(-1e4F)});
  // Transformers adds this to steer XLA away from a fusion, and drops whole heads by a mask after the softmax.
  const std::string weights = Op("Mul", {Op("Softmax", {Op("AddV2", {masked, Const(1e-9F)})}), Fed({4, 1, 1})});
  EXPECT_EQ(WorkFor({Op("BatchMatMulV2", {weights, Heads(parts + ":2", 10, 4, 8)})}), Names{"@Attention"});
}

TEST_F(TransformerRewrites, WhisperKeepsItsHeadsInTheBatch) {
  const auto heads = [&] { return Reshape(Heads(Fed({2, 6, 24}), 6, 3, 8), {6, 6, 8}); };
  const std::string masked = Op("AddV2", {Reshape(Scores(heads(), heads()), {2, 3, 6, 6}), Fed({2, 1, 6, 6})});
  const std::string result = Op("BatchMatMulV2", {Op("Softmax", {Reshape(masked, {6, 6, 6})}), heads()});
  EXPECT_EQ(WorkFor({Transpose(Reshape(result, {2, 3, 6, 8}), {0, 2, 1, 3})}), Names{"@Attention"});
}

TEST_F(TransformerRewrites, HeadsMayShareTheirKeysAndValues) {
  const std::string weights = Op("Softmax", {Scores(Fed({2, 4, 5, 8}), Fed({2, 1, 11, 8}))});
  EXPECT_EQ(WorkFor({Op("BatchMatMulV2", {weights, Fed({2, 1, 11, 6})})}), Names{"@Attention"});
}

TEST_F(TransformerRewrites, ARowThatIsAllMaskedIsWhatTheGraphMakesOfIt) {
  const std::string scores = Scores(Fed({3, 8}), Fed({9, 8}));
  const auto attend = [&](float penalty) {
    const std::string mask = Const(Tensor::Vector<float>({0, penalty, 0}).Reshaped({3, 1}));
    return Op("MatMul", {Op("Softmax", {Op("AddV2", {scores, mask})}), Fed({9, 4})});
  };
  EXPECT_EQ(WorkFor({attend(std::numeric_limits<float>::lowest())}), Names{"@Attention"});
  const Tensor got = Fetch(feeds_, {attend(-std::numeric_limits<float>::infinity())})[0];
  for (int i = 0; i < 12; ++i) EXPECT_EQ(std::isnan(got.data<float>()[i]), i / 4 == 1) << i;
}

TEST_F(TransformerRewrites, ALayerNormIsOneStepInEverySpelling) {
  for (const int32_t width : {8, 33, 200}) {
    const std::string x = Op("AddV2", {Fed({2, 5, width}), Fed({2, 5, width})});
    const auto affine = [&](const std::string& y) {
      return Op("AddV2", {Op("Mul", {y, Weights({width})}), Weights({width})});
    };
    // tf.nn.moments and tf.nn.batch_normalization, as in TensorFlow 1, Transformers and Keras 3.
    const std::string mean = Mean(x);
    const std::string variance = Mean(Op("SquaredDifference", {x, Op("StopGradient", {mean})}));
    const std::string factor = Op("Mul", {Rsqrt(variance), Weights({width})});
    const std::string by_moments =
        Op("AddV2", {Op("Mul", {x, factor}), Op("Sub", {Weights({width}), Op("Mul", {mean, factor})})});
    const std::string by_squares =
        affine(Op("Mul", {Op("Sub", {x, mean}), Rsqrt(Op("Sub", {Mean(Op("Square", {x})), Op("Square", {mean})}))}));
    const std::string root_mean_square =
        Op("Mul", {Weights({width}), Op("Mul", {x, Rsqrt(Mean(Op("Pow", {x, Const(2)})))})});
    for (const std::string& norm : {by_moments, by_squares, root_mean_square})
      EXPECT_EQ(WorkFor({norm}), Names{"@Rows"}) << norm;

    const std::string none = Const(Tensor::Zeros(DType::kFloat32, {0}));
    const auto filled = [&](float value) { return Op("Fill", {Vector({10}), Const(value)}); };
    const std::string keras_2 =
        Op("FusedBatchNormV3", {Reshape(x, {1, -1, width, 1}), filled(1), filled(0), none, none},
           {{"data_format", Text("NCHW")}, {"epsilon", 1e-3F}});
    EXPECT_EQ(WorkFor({affine(Reshape(keras_2, {2, 5, width}))}), Names{"@Rows"});
  }
}

TEST_F(TransformerRewrites, OnlyAMeanAlongTheLastAxisIsARows) {
  const std::string x = Fed({16, 16});
  EXPECT_THAT(WorkFor({Op("Sub", {x, Mean(x, 0)})}), Contains("Mean"));
  EXPECT_THAT(WorkFor({Op("Sub", {x, Op("Mean", {x, Int(1)})})}), testing::SizeIs(2));
}

TEST_F(TransformerRewrites, QueryKeyAndValueAreOneMatMul) {
  for (const int32_t steps : {1, 7, 150}) {
    const std::string x = Fed({2, steps, 96});
    const std::string rows = Op("MatMul", {Reshape(x, {-1, 96}), Weights({96, 200})});
    const Names projections = {Op("BiasAdd", {Reshape(rows, {2, steps, 200}), Weights({200})}),
                               Op("Relu", {Scores(x, Weights({5, 96}))}),
                               Einsum("abc,cde->abde", x, Weights({96, 3, 32}))};
    EXPECT_EQ(WorkFor(projections), Names{"@Denses"}) << steps;
  }
}

TEST_F(TransformerRewrites, SiblingsMayFeedSiblings) {
  const auto dense = [&](const std::string& x) { return Op("MatMul", {x, Weights({8, 8})}); };
  const std::string x = Fed({3, 8});
  const std::string y = dense(x);
  EXPECT_EQ(WorkFor({dense(y), dense(y), dense(x), dense(x), dense(x), dense(x), dense(x)}), Names(3, "@Denses"));
}

TEST_F(TransformerRewrites, EachExpertsWeightsArePackedApart) {
  const std::string experts = Weights({3, 40, 40});
  const std::string x = Fed({2, 3, 5, 40});
  const auto products = [&](const std::string& weights) {
    return Names{Op("BatchMatMulV2", {x, weights}), Scores(x, weights),
                 Einsum("bamk,kan->bamn", x, Reshape(weights, {40, 3, 40}))};
  };
  const Tensor values = Fetch(feeds_, {experts})[0];
  const std::string fed = Input("fed");
  feeds_[fed] = values;
  const std::vector<Tensor> want = Fetch(feeds_, products(fed));
  const Names packed = products(experts);
  const std::vector<Tensor> got = Fetch(feeds_, packed);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i])) << i;
  EXPECT_THAT(WorkFor(packed), testing::SizeIs(3));
}

TEST_F(TransformerRewrites, ATiedEmbeddingIsPackedLikeAnyWeights) {
  const std::string x = Fed({2, 3, 16});
  const std::string table = Weights({50, 16});
  for (const std::string& logits : {Scores(x, table), Op("BatchMatMulV2", {x, Transpose(table, {1, 0})}),
                                    Scores(x, Op("ExpandDims", {table, Int(0)}))})
    EXPECT_EQ(WorkFor({logits}), Names{"@Dense"}) << logits;
}

TEST_F(TransformerRewrites, ACacheIsNotCutOutOfItsExtension) {
  const std::string cache = Fed({2, 3, 6, 4});
  const std::string halves = Op("Unpack", {cache}, {{"num", int64_t{2}}});
  const auto extended = [&](const std::string& half) { return Op("ConcatV2", {half, Fed({3, 1, 4}), Int(-2)}); };
  const std::string both = Op("Pack", {extended(halves), extended(halves + ":1")});
  const auto steps = [&](int32_t first) {
    return Op("Slice", {both, Vector({0, 0, first, 0}), Vector({-1, -1, 6, -1})});
  };
  EXPECT_EQ(WorkFor({Op("Neg", {steps(0)})}), Names{"@Elementwise"});
  EXPECT_THAT(WorkFor({Op("Neg", {steps(1)})}), Contains("Slice"));
}

TEST_F(TransformerRewrites, HardSwishAndMishAreActivations) {
  const std::string y = Op("MatMul", {Op("Mul", {Fed({5, 8}), Const(4)}), Weights({8, 20})});
  const std::string ramp = Op("Relu6", {Op("AddV2", {y, Const(3)})});
  for (const std::string& activated :
       {Op("Mul", {y, Op("Mul", {ramp, Const(1.0F / 6)})}), Op("RealDiv", {Op("Mul", {y, ramp}), Const(6)}),
        Op("Mul", {Op("RealDiv", {ramp, Const(6)}), y}), Op("Mul", {y, Op("Tanh", {Op("Softplus", {y})})})})
    EXPECT_EQ(WorkFor({activated}), (Names{"@Elementwise", "@Dense"})) << activated;
}

}  // namespace
}  // namespace tensorctl
