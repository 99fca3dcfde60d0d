// What all passes share: the table, the editor, the verifier and origins.
#include <gmock/gmock.h>

#include <set>

#include "lib/analysis/propagate.h"
#include "lib/passes/verify.h"
#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;

class Passes : public testing::Test, protected TestGraph {
 protected:
  Flow Inferred(const Names& outputs) {
    Findings findings;
    Flow flow = BuildFlow(model.graph, {{"x"}, outputs}, findings);
    PropagateShapes(flow, DeclaredInputs(flow), environment_, findings);
    ThrowIfErrors(findings);
    return flow;
  }

  static int Find(const Flow& flow, const std::string& name) {
    return static_cast<int>(std::ranges::find(flow.nodes, name, &FlowNode::name) - flow.nodes.begin());
  }

  std::string Layer() {
    const std::string sums = Op("MatMul", {x_, Const(random_.Floats({4, 4}))}, {}, "sums");
    return Op("Relu", {Op("BiasAdd", {sums, Const(random_.Floats({4}))}, {}, "biased")}, {}, "y");
  }

  RandomTensors random_;
  const std::string x_ = Input("x", DType::kFloat32, {2, 4});
  const Feeds feeds_ = {{"x", random_.Floats({2, 4})}};
  const Environment environment_;
  const PassOptions options_;
  const PassContext context_{kCpuRuns, environment_, options_};
};

TEST_F(Passes, HaveTheirOwnNamesAndComeInStages) {
  std::set<std::string_view> names;
  for (const Pass& pass : AllPasses()) EXPECT_TRUE(names.insert(pass.name).second) << pass.name;
  EXPECT_TRUE(std::ranges::is_sorted(AllPasses(), {}, &Pass::stage));
}

TEST_F(Passes, EachCanBeTurnedOffAlone) {
  const std::string y = Op("Identity", {Op("Square", {Op("Mul", {Layer(), Op("Neg", {Const(2)})})})});
  for (const Pass& pass : AllPasses()) {
    const Names ran = RewrittenSteps(feeds_, {y}, {.disabled = {std::string(pass.name)}});
    EXPECT_EQ(std::ranges::count(ran, "MatMul"), pass.name == "epilogues" ? 1 : 0) << pass.name;
  }
}

TEST_F(Passes, DumpTheFlow) {
  std::string text;
  Fetch(feeds_, {Layer()},
        {.passes = {.dumped = {"epilogues"}, .dump = [&](const std::string& dump) { text += dump; }}});
  EXPECT_THAT(text, HasSubstr("after epilogues:\n  %0 x = @Input() -> float32 [2,4]\n"));
  EXPECT_THAT(text, HasSubstr("%2 sums = @Dense(%0, %1) -> float32 [2,4] {"));
  EXPECT_THAT(text, HasSubstr("<epilogue: bias clamp(0,inf) identity> from sums, biased, y\n  return %2"));
}

TEST_F(Passes, AFusedNodeRemembersItsOriginsThroughCalls) {
  model.graph.functions.push_back({.name = "f",
                                   .inputs = {{"a"}},
                                   .outputs = {{"b"}},
                                   .nodes = {{"inner", "Tanh", {"a"}}},
                                   .returns = {{"b", "inner:y:0"}}});
  Fetch(feeds_, {Op("f", {Op("Exp", {x_}, {}, "before")}, {}, "call")});
  ASSERT_EQ(profile.size(), 1);
  EXPECT_THAT(profile[0].origins, ElementsAre("call/inner", "before"));
}

TEST_F(Passes, AnErrorNamesTheOpThatTheFileHas) {
  const std::string some = Op("Cast", {Op("Where", {Op("Greater", {x_, Const(-9)})})}, {{"DstT", DType::kFloat32}});
  const std::string cut = Op("Reshape", {some, Op("Pack", {Int(-1), Op("Size", {some})})});
  EXPECT_THAT(Refusal(feeds_, {Op("Sub", {cut, x_}, {}, "y")}), HasSubstr("y (Sub): "));
}

TEST_F(Passes, TheEditorKeepsUsesAndControlInputsTrue) {
  const std::string effect = Op("PrintV2", {Const(Tensor::Scalar(std::string()))});
  const std::string first = Op("Neg", {x_, '^' + effect});
  const std::string second = Op("Neg", {first});
  Flow flow = Inferred({Op("Abs", {second}, {}, "y")});
  Editor editor(flow, context_);
  EXPECT_EQ(editor.OnlyReader(0), Find(flow, first));
  editor.Fuse(Find(flow, "y"), {ops::kRelu, {{0, 0}}});
  EXPECT_EQ(editor.OnlyReader(0), Find(flow, "y"));
  EXPECT_FALSE(editor.IsLive(Find(flow, first)));
  EXPECT_THAT(editor.node(Find(flow, "y")).control_inputs, ElementsAre(Find(flow, effect)));
  EXPECT_NO_THROW(VerifyUses(editor));

  editor.Rebuild(Find(flow, "y"), {ops::kRelu, {{Find(flow, second), 0}}});
  EXPECT_EQ(editor.OnlyReader(0), Find(flow, first));
  EXPECT_NO_THROW(VerifyUses(editor));
}

TEST_F(Passes, TheVerifierFindsWhatAPassBroke) {
  const Flow sound = Inferred({Layer()});
  const auto fault = [&](const auto& breaks) -> std::string {
    Flow flow = sound;
    breaks(flow.nodes[Find(flow, "biased")]);
    try {
      VerifyFlow(flow, ResultsOf(sound), environment_);
    } catch (const Error& error) {
      return error.kind() == ErrorKind::kInternal ? error.what() : "";
    }
    return "none";
  };
  EXPECT_EQ(fault([](FlowNode&) {}), "none");
  EXPECT_THAT(fault([](FlowNode& node) { node.outputs[0].shape = {2, 5}; }), HasSubstr("inference says float32 [2,4]"));
  EXPECT_THAT(fault([](FlowNode& node) { node.inputs.pop_back(); }), HasSubstr("it has 1 inputs"));
  EXPECT_THAT(fault([&](FlowNode& node) { node.inputs[0] = sound.outputs[0]; }), HasSubstr("comes before its input"));
}

TEST_F(Passes, FoldingHasABudget) {
  std::string text = Const(Tensor::Scalar(std::string("ab")));
  std::string numbers = Const(random_.Floats({1000}));
  for (int i = 0; i < 40; ++i) {
    text = Op("Add", {text, text});
    numbers = Op("ConcatV2", {numbers, numbers, Int(0)});
  }
  std::string squared = Const(Tensor::Scalar(std::string("abab")));
  for (int i = 0; i < 10; ++i) squared = Op("RegexReplace", {squared, Const(Tensor::Scalar(std::string())), squared});
  const std::string padded =
      Op("AsString", {Const(Tensor::Zeros(DType::kInt32, {400}))}, {{"width", int64_t{1} << 20}});
  for (const Folding folding : {Folding::kSmall, Folding::kAll}) {
    Findings findings;
    Flow flow = BuildFlow(model.graph, {{}, {text, numbers, squared, padded}}, findings);
    PropagateShapes(flow, {}, environment_, findings, folding);
    int64_t bytes = 0;
    for (const FlowNode& node : flow.nodes) bytes += node.outputs[0].value ? ContentBytes(node.outputs[0].value) : 0;
    EXPECT_LT(bytes, folding == Folding::kSmall ? 1 << 20 : 1 << 27);
    EXPECT_EQ(flow.info(flow.outputs[1]).shape, Shape{int64_t{1000} << 40});
  }
}

TEST_F(Passes, OnlyAFaultOfTheNodeBecomesAFinding) {
  for (const ErrorKind kind : {ErrorKind::kInternal, ErrorKind::kResource}) {
    FlowNode node = MakeConstant("c", Tensor::Scalar(1));
    Findings findings;
    EXPECT_THAT([&] { ReportBroken(node, "bad-node", Error(kind, "no"), findings); },
                testing::Throws<Error>(testing::Property(&Error::kind, kind)));
  }
}

}  // namespace
}  // namespace tensorctl
