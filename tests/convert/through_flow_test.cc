// A graph that has been to a flow and back: what was not rewritten is as it was, and the rest is valid for TensorFlow.
#include "lib/base/function_ref.h"
#include "lib/formats/load_model.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Names = std::vector<std::string>;

const AttrMap kFloats = {{"T", DType::kFloat32}};

class ThroughFlow : public ProgramTest, protected TestGraph {
 protected:
  void Convert(std::string_view flags) {
    PutModel("in.pb", model);
    Ok(fmt::format("convert in.pb out.pb --verify-passes {}", flags));
    result_ = LoadModel(Path("out.pb")).graph;
  }

  const Node& Written(std::string_view name) const {
    const auto found = std::ranges::find(result_.nodes, name, &Node::name);
    Require(found != result_.nodes.end(), "the result has no {}", name);
    return *found;
  }

  // In the functions too.
  Names Ops() const {
    Names ops;
    for (const Node& node : result_.nodes) ops.push_back(node.op);
    for (const Function& function : result_.functions) {
      for (const Node& node : function.nodes) ops.push_back(node.op);
    }
    return ops;
  }

  void Define(const std::string& name, std::vector<Function::Argument> inputs, std::vector<Node> nodes,
              const std::vector<std::pair<std::string, DType>>& results) {
    Function& function = model.graph.functions.emplace_back(
        Function{.name = name, .inputs = std::move(inputs), .nodes = std::move(nodes)});
    for (const auto& [tensor, dtype] : results) {
      function.outputs.push_back({fmt::format("result{}", function.outputs.size()), dtype});
      function.returns[function.outputs.back().name] = tensor;
    }
  }

  std::string Variable(const std::string& name, float value) {
    Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, name);
    Op("Assign", {name, Const(value)}, kFloats, name + "/Assign");
    return name;
  }

  std::string Enter(const std::string& value, bool is_constant, const std::string& name, const char* op = "Enter",
                    DType dtype = DType::kFloat32) {
    return Op(op, {value}, {{"T", dtype}, {"frame_name", Text("loop")}, {"is_constant", is_constant}}, name);
  }

  // While x is less than 100, x = step(x).
  std::string Loop(FunctionRef<std::string(const std::string&)> step) {
    Op("Merge", {Enter(Input("x", DType::kFloat32, {}), false, "enter"), "next"},
       {{"T", DType::kFloat32}, {"N", int64_t{2}}}, "merge");
    Op("Const", {"^merge"}, {{"dtype", DType::kFloat32}, {"value", Constant::Of(Tensor::Scalar(100.0F))}}, "limit");
    Op("Switch", {"merge", Op("LoopCond", {Op("Less", {"merge", "limit"}, kFloats)}, {}, "cond")}, kFloats, "switch");
    Op("NextIteration", {step(Op("Identity", {"switch:1"}, kFloats, "pivot"))}, kFloats, "next");
    return Op("Exit", {"switch"}, kFloats, "exit");
  }

  Graph result_;
};

TEST_F(ThroughFlow, FreezingKeepsALoopsFrameNodeForNode) {
  Loop([&](const std::string& x) {
    return Op("Mul", {x, Enter(Variable("w", 3), true, "w_in", "RefEnter")}, kFloats, "step");
  });
  Convert("--freeze --verify --feed x=2");
  EXPECT_EQ(Written("w").op, "Const");
  EXPECT_EQ(Written("w_in").op, "Enter");
  for (const Node& node : model.graph.nodes) {
    if (node.name.starts_with("w") || node.name.starts_with("Const")) continue;
    EXPECT_EQ(Written(node.name).op, node.op);
    EXPECT_EQ(Written(node.name).inputs, node.inputs) << node.name;
    EXPECT_TRUE(Identical(Written(node.name).attrs, node.attrs)) << node.name;
  }
  EXPECT_EQ(Ok("run out.pb --feed 2"), R"({"exit:0": 162.0})");
}

TEST_F(ThroughFlow, AVariableThatALoopChangesStaysAReference) {
  Loop([&](const std::string& x) {
    const std::string total = Op("AssignAdd", {Enter(Variable("total", 1), true, "total_in", "RefEnter"), x}, kFloats);
    return Op("AddV2", {x, total}, kFloats);
  });
  Convert("--freeze --optimize --verify --feed x=2");
  EXPECT_EQ(Written("total_in").op, "RefEnter");
  EXPECT_EQ(Written("total_in").attrs.Type("T"), DType::kFloat32);
  EXPECT_THAT(Ops(), Not(Contains("ReadVariableOp")));
  for (const Node& node : result_.nodes) {
    const bool reads_switch = std::ranges::count(node.inputs, "switch:1") > 0;
    EXPECT_TRUE(!reads_switch || node.op == "Identity") << "TensorFlow's optimizer breaks a loop without it";
  }
}

TEST_F(ThroughFlow, SetAndOptimizeReachInsideAFrame) {
  Loop([&](const std::string& x) {
    Op("Switch", {x, Enter(Input("squares", DType::kBool, {}), true, "flag", "Enter", DType::kBool)}, kFloats, "side");
    const std::string three = Op("Sqrt", {Enter(Const(9), true, "nine"), "^pivot"}, kFloats, "three");
    return Op("Merge", {Op("Mul", {"side", three}, kFloats), Op("Square", {"side:1"}, kFloats)}, kFloats);
  });
  Convert("--set squares=false --optimize");
  EXPECT_THAT(Ops(), AllOf(Not(Contains("Square")), Not(Contains("Sqrt")), Contains("LoopCond")));
  // Without a control input from the body, a constant would lie outside the frame.
  ASSERT_THAT(Written("three").inputs, ElementsAre(testing::StartsWith("^")));
  EXPECT_THAT(Written(Written("three").inputs[0].substr(1)).inputs, ElementsAre("switch:1"));
  EXPECT_EQ(Ok("run out.pb --feed 2"), R"({"exit:0": 162.0})");
}

TEST_F(ThroughFlow, SetAndOptimizeReachInsideFunctions) {
  const Function::Argument x{"x", DType::kFloat32};
  const Function::Argument w{"w", DType::kFloat32};
  const Function::Argument flag{"flag", DType::kBool};
  Define("times", {x, w},
         {{"sum", "Sum", {"w", "axis:output:0"}},
          {"y", "Mul", {"x", "sum:output:0"}},
          {"axis", "Const", {}, {{"dtype", DType::kInt32}, {"value", Constant::Of(Tensor::Scalar(0))}}}},
         {{"y:z:0", DType::kFloat32}});
  Define("squared", {x, w}, {{"y", "Square", {"x"}}}, {{"y:y:0", DType::kFloat32}});
  Define("test", {x, w, flag},
         {{"limit", "Const", {}, {{"dtype", DType::kFloat32}, {"value", Constant::Of(Tensor::Scalar(100.0F))}}},
          {"less", "Less", {"x", "limit:output:0"}}},
         {{"less:z:0", DType::kBool}});
  const AttrMap branches = {{"then_branch", FunctionName{"squared"}},
                            {"else_branch", FunctionName{"times"}},
                            {"Tout", AttrList{DType::kFloat32}}};
  Define("step", {x, w, flag}, {{"pick", "If", {"flag", "x", "w"}, branches}},
         {{"pick:output:0", DType::kFloat32}, {"w", DType::kFloat32}, {"flag", DType::kBool}});
  const std::string weights = Const(Tensor::Vector(std::vector(3 << 12, 0x1p-12F)));
  Op("While", {Input("x", DType::kFloat32, {}), weights, Input("squares", DType::kBool, {})},
     {{"cond", FunctionName{"test"}}, {"body", FunctionName{"step"}}}, "loop");
  Convert("--set squares=false --fetch loop");
  EXPECT_THAT(Ops(), AllOf(Not(Contains("If")), Not(Contains("Square")), Contains("Sum")));
  Convert("--set squares=false --fetch loop --optimize");
  EXPECT_THAT(Ops(), AllOf(Not(Contains("Sum")), Contains("While")));
  EXPECT_LT(Get("out.pb").size(), 2000) << "the weights that were folded away are gone";
  EXPECT_EQ(Ok("run out.pb --feed 2"), R"({"loop": 162.0})");
}

TEST_F(ThroughFlow, WeightsThatALoopReadsAreStoredOnceUnderTheirName) {
  const Function::Argument x{"x", DType::kFloat32};
  const Function::Argument w{"w", DType::kFloat32};
  Define("test", {x, w}, {{"more", "Less", {"x", "w"}}, {"any", "ToBool", {"more:z:0"}}},
         {{"any:output:0", DType::kBool}});
  Define("step", {x, w}, {{"read", "Identity", {"w"}}, {"y", "Mul", {"x", "read:output:0"}}},
         {{"y:z:0", DType::kFloat32}, {"w", DType::kFloat32}});
  Op("Const", {}, {{"dtype", DType::kFloat32}, {"value", Constant::Of(Tensor::Vector<float>({2, 3}))}}, "w");
  Op("While", {Input("x"), Op("Identity", {"w"})}, {{"cond", FunctionName{"test"}}, {"body", FunctionName{"step"}}},
     "loop");
  Convert("--fetch loop --optimize");
  EXPECT_THAT(Ops(), Contains("Const").Times(1));
  EXPECT_THAT(Written("loop").inputs, ElementsAre("x", "w"));
}

TEST_F(ThroughFlow, InlinesBesideASwitch) {
  Define("f", {{"x", DType::kFloat32}}, {{"y", "Neg", {"x"}}}, {{"y:y:0", DType::kFloat32}, {"x", DType::kFloat32}});
  Op("Switch", {Input("x", DType::kFloat32, {}), Input("p", DType::kBool, {})}, kFloats, "s");
  const AttrMap call = {{"f", FunctionName{"f"}}, {"Tout", AttrList{DType::kFloat32, DType::kFloat32}}};
  Op("Merge", {"s", Op("PartitionedCall", {"s:1"}, call)}, kFloats, "y");
  Op("PartitionedCall", {"y"}, call, "last");
  Convert("--optimize --fetch last:1 --fetch y");
  EXPECT_THAT(Ops(), Not(Contains("PartitionedCall")));
  EXPECT_EQ(Ok("run out.pb --feed x=2 --feed p=true --fetch last:1"), R"({"last:1": -2.0})");
  EXPECT_EQ(Ok("run out.pb --feed x=2 --feed p=false --fetch last:0"), R"({"last:0": -2.0})");
}

TEST_F(ThroughFlow, KeepsOpsThatWeLack) {
  const Function::Argument x{"x", DType::kFloat32};
  Define("f", {x},
         {{"same", "Identity", {"x"}},
          {"odd", "Custom", {"same:output:0"}, {{"k", int64_t{7}}}},
          {"y", "Sub", {"odd:second:1", "odd:first:0"}, kFloats}},
         {{"y:z:0", DType::kFloat32}});
  const std::string read = Op("Identity", {Variable("w", 3)}, kFloats, "w/read");
  Op("Custom", {read, Op("Neg", {Const(2)})}, {{"k", int64_t{5}}}, "top");
  Op("PartitionedCall", {"top:2"},
     {{"f", FunctionName{"f"}}, {"Tin", AttrList{DType::kFloat32}}, {"Tout", AttrList{DType::kFloat32}}}, "y");
  Convert("--freeze --optimize");
  EXPECT_THAT(Ops(), AllOf(Not(Contains("Neg")), Not(Contains("VariableV2")), Not(Contains("Identity"))));
  EXPECT_EQ(Written("top").attrs.Int("k"), 5);
  EXPECT_THAT(Written("y").inputs, ElementsAre("top:2"));
  ASSERT_EQ(result_.functions.size(), 1);
  EXPECT_THAT(result_.functions[0].nodes.back().inputs, ElementsAre("odd:second:1", "odd:first:0"));
}

TEST_F(ThroughFlow, LeavesAloneWhatMayBeFedOrFreed) {
  const std::string rate =
      Op("PlaceholderWithDefault", {Const(2)}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, "rate");
  const std::string size = Op("Cast", {Op("Size", {Input("x", DType::kFloat32, {2})})}, {{"DstT", DType::kFloat32}});
  Op("Mul", {Op("Neg", {rate}), size}, kFloats, "y");
  Convert("--optimize");
  Ok("convert out.pb free.pb --shape 'x=?'");
  EXPECT_EQ(Ok("run free.pb --feed 'x=[1,2,3]' --feed rate=5"), R"({"y:0": -15.0})");
}

TEST_F(ThroughFlow, PassesCanBeListedSkippedAndDumped) {
  Op("Mul", {Input("x", DType::kFloat32, {}), Op("Neg", {Const(2)}, {}, "minus")}, kFloats, "y");
  EXPECT_THAT(Ok("passes"), HasSubstr("\nepilogues          device    cpu, gpu "));
  Convert("--optimize --disable-pass constants");
  EXPECT_THAT(Ops(), Contains("Neg"));
  EXPECT_THAT(Call("convert in.pb out.pb --optimize --dump-after constants").err, HasSubstr("minus = Const()"));
  EXPECT_THAT(Call("run in.pb --feed 1 --dump-after elementwise").err, HasSubstr("<mul(0,1)>"));
  EXPECT_THAT(Refused("run in.pb --feed 1 --disable-pass folding", 2), HasSubstr("tensorctl passes"));
}

}  // namespace
}  // namespace tensorctl
