#include <gmock/gmock.h>

#include <thread>

#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> Values(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

class OneKeyCheckpoint : public Checkpoint {
 public:
  explicit OneKeyCheckpoint(const std::string& key) : entries_{{key, {DType::kFloat32, {}}}} {}

  const std::string& path() const override { return path_; }
  const Entries& entries() const override { return entries_; }
  Tensor Read(std::string_view /*key*/, std::string_view /*slice*/) const override { return Tensor::Scalar(7.0F); }

 private:
  std::string path_ = "model.ckpt";
  Entries entries_;
};

class Sessions : public testing::Test, protected TestGraph {
 protected:
  float Scalar(const Feeds& feeds, const std::string& fetch, SessionOptions options = {}) {
    return Fetch(feeds, {fetch}, std::move(options))[0].scalar<float>();
  }

  std::string Variable(const std::string& name) {
    return Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, name);
  }

  void AddSaver(const std::string& variable, const std::string& key) {
    const auto strings = [&](const std::string& text) { return Const(Tensor::Vector<std::string>({text})); };
    Op("Assign", {variable, Op("RestoreV2", {strings("file"), strings(key), strings("")},
                               {{"dtypes", AttrList{DType::kFloat32}}})});
  }

  // TensorFlow 1's `while value < limit: value = step(value)`. Returns the Exit.
  std::string Loop(const std::string& start, const std::string& limit,
                   const std::function<std::string(std::string)>& step) {
    const std::string next = "next" + std::to_string(model.graph.nodes.size());
    const std::string merge = Op("Merge", {Op("Enter", {start}, {{"frame_name", next}}), next});
    const std::string bound = Op("Enter", {limit}, {{"frame_name", next}, {"is_constant", true}});
    const std::string routed = Op("Switch", {merge, Op("LoopCond", {Op("Less", {merge, bound})})});
    Op("NextIteration", {step(routed + ":1")}, {}, next);
    return Op("Exit", {routed});
  }

  // A function of `x` whose one result is op(x, x).
  FunctionName Doubled(const std::string& op, const std::string& output = "z") {
    model.graph.functions.push_back({.name = "with" + op,
                                     .inputs = {{"x"}},
                                     .outputs = {{"y"}},
                                     .nodes = {{"node", op, {"x", "x"}}},
                                     .returns = {{"y", "node:" + output + ":0"}}});
    return {"with" + op};
  }

  const std::string x_ = Input("x");
  const Feeds three_ = {{"x", Tensor::Scalar(3.0F)}};
};

TEST_F(Sessions, ListsEveryMissingFeedAndUnsupportedOp) {
  EXPECT_THAT(Refusal({}, {Op("AddV2", {x_, Input("other")})}),
              AllOf(HasSubstr("--feed x="), HasSubstr("--feed other=")));
  EXPECT_THAT(Refusal(three_, {Op("AddV2", {Op("Mystery", {x_}), Op("IteratorGetNext", {})})}),
              AllOf(HasSubstr("(Mystery)"), HasSubstr("(IteratorGetNext)"), HasSubstr("input pipelines")));
}

TEST_F(Sessions, NamesTheResultOfAPipelineThatLacksAFeed) {
  Op("IteratorGetNext", {}, {}, "next");
  EXPECT_THAT(Refusal({{"next:0", Tensor::Scalar(3.0F)}}, {Op("AddV2", {"next:0", "next:1"})}),
              HasSubstr("--feed next:1=FILE or --each next:1=SOURCE"));
}

TEST_F(Sessions, RunsOnlyWhatLiesBetweenFeedsAndFetches) {
  Op("Mystery", {x_}, {}, "cut");
  EXPECT_EQ(Scalar({{"cut:1", Tensor::Scalar(3.0F)}}, Op("Neg", {"cut:1"})), -3);
}

TEST_F(Sessions, NamesTheNodeAndBothShapes) {
  const std::string conv = Op("Conv2D", {x_, Const(Tensor::Zeros(DType::kFloat32, {3, 3, 32, 8}))},
                              {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}}, "block/conv");
  EXPECT_EQ(Refusal({{"x", Tensor::Zeros(DType::kFloat32, {1, 5, 5, 48})}}, {conv}),
            "block/conv (Conv2D): input [1,5,5,48] has 48 channels, filter [3,3,32,8] expects 32");
}

TEST_F(Sessions, RefusesBrokenStructure) {
  EXPECT_THAT(Refusal({}, {Op("Neg", {"nowhere"})}), HasSubstr("no node named nowhere"));
  EXPECT_THAT(Refusal({}, {Op("Neg", {Op("Neg", {"ring"})}, {}, "ring")}), HasSubstr("depends on itself"));
  EXPECT_THAT(Refusal(three_, {Op("Neg", {"x:1"})}), HasSubstr("no x:1"));
  EXPECT_THAT(Refusal(three_, {Op("AddV2", {x_})}), HasSubstr("has 1 inputs, but takes 2"));
  EXPECT_THAT(Refusal(three_, {Op("AddV2", {x_, Int(1)})}), HasSubstr("y is int32, but must be float32"));
  EXPECT_THAT(Refusal({{"pair", Tensor::Scalar(1.0F)}}, {Input("pair", DType::kFloat32, {2})}),
              HasSubstr("takes float32 [2]"));
}

TEST_F(Sessions, FollowsShapesThatDependOnData) {
  const std::string found = Op("GatherNd", {x_, Op("Where", {Op("Greater", {x_, Const(0)})})});
  const std::string negated = Op("Neg", {found});
  Session session(model, {{"x"}, {negated}});
  const auto run = [&](std::vector<float> x) {
    return Values(session.Run(std::array{Tensor::Vector(std::move(x))})[0]);
  };
  EXPECT_THAT(run({1, -2, 3}), ElementsAre(-1, -3));
  EXPECT_THAT(run({-1, -2, -3}), ElementsAre());
  EXPECT_THAT(run({4, 5, -6}), ElementsAre(-4, -5));
  EXPECT_THAT(run({7}), ElementsAre(-7));
}

TEST_F(Sessions, OnlyTheTakenBranchRuns) {
  const std::string routed = Op("Switch", {x_, Op("Greater", {x_, Const(0)})});
  const std::string impossible = Op("Reshape", {routed, Const(Tensor::Vector<int32_t>({5}))});
  const std::string guarded = Op("Identity", {Const(9), "^" + Op("Identity", {routed + ":1"})});
  const std::string merged = Op("Merge", {impossible, guarded});
  EXPECT_EQ(Scalar(three_, merged), 9);
  EXPECT_THAT(Refusal({{"x", Tensor::Scalar(-1.0F)}}, {merged}), HasSubstr("cannot reshape"));
  EXPECT_THAT(Refusal(three_, {routed}), HasSubstr("not taken"));
}

TEST_F(Sessions, AFedTensorOfNoKnownDtypeHasToSuitBothItsUses) {
  const std::string x = Op("Custom", {}, {}, "custom");
  const std::string sorted = Op("XlaKeyValueSort", {x, x}, {{"K", DType::kInt32}, {"V", DType::kFloat32}});
  EXPECT_THAT(Refusal({{x, Tensor::Vector<float>({2, 1})}}, {sorted}),
              testing::HasSubstr("values is int32, but must be float32"));
}

TEST_F(Sessions, RunsNestedLoopFrames) {
  // Each outer step doubles the value until it passes 20, then adds 40.
  const std::string exit = Loop(x_, Const(100), [&](const std::string& outer) {
    return Op("AddV2", {Loop(outer, Const(20),
                             [&](const std::string& inner) {
                               return Op("AddV2", {inner, inner});
                             }),
                        Const(40)});
  });
  EXPECT_EQ(Scalar(three_, exit), 104);
}

TEST_F(Sessions, ATensorInsideALoopCanBeFed) {
  const std::string stride = Const(1);
  const std::string end = Loop(Const(0), Const(10), [&](const std::string& value) {
    return Op("AddV2", {value, stride});
  });
  EXPECT_EQ(Scalar({{stride, Tensor::Scalar(4.0F)}}, end), 12);
}

TEST_F(Sessions, CallsAndChoosesFunctions) {
  const FunctionName sum = Doubled("AddV2");
  const FunctionName product = Doubled("Mul");
  const Attr floats = AttrList{DType::kFloat32};
  EXPECT_EQ(Scalar(three_, Op("PartitionedCall", {Op(sum.name, {x_})}, {{"f", product}})), 36);
  const std::string choice =
      Op("If", {Op("Greater", {x_, Const(0)}), x_}, {{"then_branch", sum}, {"else_branch", product}, {"Tout", floats}});
  EXPECT_EQ(Scalar(three_, choice), 6);
  EXPECT_EQ(Scalar({{"x", Tensor::Scalar(-3.0F)}}, choice), 9);
}

TEST_F(Sessions, RefusesARecursiveFunction) {
  model.graph.functions.push_back({.name = "self",
                                   .inputs = {{"x"}},
                                   .outputs = {{"y"}},
                                   .nodes = {{"again", "self", {"x"}}},
                                   .returns = {{"y", "again:y:0"}}});
  EXPECT_THAT(Refusal(three_, {Op("self", {x_})}), HasSubstr("recursive"));
}

TEST_F(Sessions, FindsInitializersAndKeepsState) {
  const std::string a = Variable("a");
  const std::string b = Variable("b");
  Op("Assign", {a, Op("AddV2", {b, Const(1)})});
  Op("Assign", {b, Const(2)});
  const std::string other = Op("Assign", {b, x_});
  EXPECT_EQ(Scalar(three_, Op("Neg", {b}), {.init = {other}}), -3);
  Session session(model, {{}, {Op("AssignAdd", {a, b})}});
  const Tensor first = session.Run({})[0];
  EXPECT_EQ(session.Run({})[0].scalar<float>(), 7);
  EXPECT_EQ(first.scalar<float>(), 5);
}

TEST_F(Sessions, ARunApartLeavesNoTrace) {
  const std::string total = Variable("total");
  Op("Assign", {total, Const(10)});
  const std::string noise = Op("RandomUniform", {Const(Tensor::Vector<int32_t>({4}))}, {{"dtype", DType::kFloat32}});
  Session session(model, {.outputs = {Op("AssignAdd", {total, Const(1)}), noise}});
  for (const float expected : {11.0F, 12.0F}) {
    const std::vector<Tensor> apart = session.RunApart({});
    EXPECT_EQ(apart[0].scalar<float>(), expected);
    EXPECT_EQ(Values(session.RunApart({})[1]), Values(apart[1]));
    EXPECT_EQ(Values(session.Run({})[1]), Values(apart[1]));
    EXPECT_NE(Values(session.RunApart({})[1]), Values(apart[1]));
  }
}

TEST_F(Sessions, ASavedVariableIsNeverGivenAFreshValue) {
  Op("Assign", {Variable("w"), Const(1)});
  AddSaver("w", "tower/w");
  EXPECT_THAT(Refusal({}, {"w"}), HasSubstr("--checkpoint"));
  model.checkpoint = std::make_shared<OneKeyCheckpoint>("net/w");
  EXPECT_EQ(Refusal({}, {"w"}), "the checkpoint model.ckpt has no tower/w; it has net/w");
  model.checkpoint = std::make_shared<OneKeyCheckpoint>("tower/w");
  EXPECT_EQ(Scalar({}, "w"), 7);
}

TEST_F(Sessions, ThreadsShareOneSessionWithParallelBranches) {
  RandomTensors random;
  std::vector<std::string> branches(5);
  for (std::string& branch : branches) branch = Op("Softmax", {Op("MatMul", {x_, Const(random.Floats({64, 128}))})});
  const std::string sum = Op("AddN", branches);
  const std::vector<Tensor> inputs = {random.Floats({48, 64}), random.Floats({48, 64}), random.Floats({5, 64})};
  Session session(model, {{"x"}, {sum}});
  std::vector<std::jthread> threads;
  threads.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    threads.emplace_back([&, input, want = Fetch({{"x", input}}, {sum}, {.rewrite = false})[0]] {
      for (int i = 0; i < 50; ++i) ASSERT_TRUE(Close(session.Run({&input, 1})[0], want));
    });
  }
}

TEST_F(Sessions, ALongChainIsNoDeepRecursion) {
  std::string y = x_;
  for (int i = 0; i < 30001; ++i) y = Op("Neg", {y});
  EXPECT_EQ(Scalar(three_, y), -3);
}

}  // namespace
}  // namespace tensorctl
