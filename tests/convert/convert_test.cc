// Each rewrite is tested twice over: it fired, and the outputs did not change.
#include <set>

#include "lib/formats/load_model.h"
#include "lib/formats/write_graph.h"
#include "lib/formats/write_saved_model.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Distinct values between 0.5 and 1.5.
Tensor Ramp(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.mutable_data<float>()[i] = 0.5F + static_cast<float>(i * 37 % 101) / 101;
  return tensor;
}

class Converting : public ProgramTest {
 protected:
  // In the functions too.
  std::multiset<std::string> Ops(std::string_view name) const {
    const Graph graph = LoadModel(Path(name)).graph;
    std::multiset<std::string> ops;
    for (const Node& node : graph.nodes) ops.insert(node.op);
    for (const Function& function : graph.functions) {
      for (const Node& node : function.nodes) ops.insert(node.op);
    }
    return ops;
  }
};

TEST_F(Converting, FreezesThroughFunctionsLoopsAndBranches) {
  Ok("convert served frozen.pb --signature serving_default");
  EXPECT_THAT(Ops("frozen.pb"),
              AllOf(Contains("While"), Not(Contains("VarHandleOp")), Not(Contains("ReadVariableOp"))));
  EXPECT_EQ(Ok("run frozen.pb --feed n=3 --feed negate=true"), R"({"power": -16.0})");
}

TEST_F(Converting, FreezesReferenceVariablesAndDropsTheSaver) {
  Ok("convert v1 frozen.pbtxt --verify");
  EXPECT_THAT(Ops("frozen.pbtxt"),
              AllOf(Not(Contains("VariableV2")), Not(Contains("Assign")), Not(Contains("RestoreV2"))));
  EXPECT_EQ(Ok("run frozen.pbtxt --feed '[[0,1,0,1]]'"), R"({"y:0": [[22.0, 34.0, 46.0]]})");
  EXPECT_EQ(Ok("diff v1 frozen.pbtxt"), "no difference");
}

TEST_F(Converting, KeepsTablesAndUpdatedVariablesWorking) {
  EXPECT_THAT(Call("convert served elsewhere.json").err,
              AllOf(HasSubstr("stay variables"), HasSubstr("run init once")));
  Put("served/7/assets/words.txt", "");
  EXPECT_EQ(Ok(R"(run elsewhere.json --signature lookup --fetch id --feed 'examples={"word": "blue"}')"),
            R"({"id": [2]})");
  EXPECT_EQ(Ok("run elsewhere.json --signature count"), R"({"count": 41})");
}

TEST_F(Converting, FreezesVariablesApartThatOnlyLookShared) {
  constexpr const char* kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  TestGraph graph;
  std::vector<std::string> reads;
  for (const auto& [container, name] : {std::pair("a", "w"), {"b", "w"}, {"", kAnonymous}, {"", kAnonymous}}) {
    const std::string handle = graph.Op(
        "VarHandleOp", {},
        {{"dtype", DType::kInt32}, {"shape", Shape()}, {"container", Text(container)}, {"shared_name", Text(name)}});
    graph.Op("AssignVariableOp", {handle, graph.Int(static_cast<int32_t>(reads.size()))});
    reads.push_back(graph.Op("ReadVariableOp", {handle}, {{"dtype", DType::kInt32}}));
  }
  graph.Op("Pack", reads, {}, "y");
  PutModel("four.pb", graph.model);
  Ok("convert four.pb frozen.pb --freeze --fetch y");
  EXPECT_EQ(Ok("run frozen.pb"), R"({"y": [0, 1, 2, 3]})");
}

TEST_F(Converting, KeepsUpdatesThatReachAVariableThroughABranch) {
  const AttrMap ints = {{"T", DType::kInt32}};
  TestGraph g;
  const std::string counter = g.Op("VariableV2", {}, {{"dtype", DType::kInt32}, {"shape", Shape()}});
  g.Op("Assign", {counter, g.Int(7)}, ints, "init");
  g.Op("RefSwitch", {g.Op("RefIdentity", {counter}, ints), g.Input("counts", DType::kBool, {})}, ints, "s");
  const std::string merged = g.Op("RefMerge", {"s", g.Op("AssignAdd", {"s:1", g.Int(2)}, ints)}, ints);
  const std::string update = g.Op("AssignSub", {merged, g.Input("x", DType::kInt32, {})}, ints);
  g.Op("Neg", {counter, '^' + update}, ints, "y");
  PutModel("counter.pb", g.model);
  for (const char* flags : {"--freeze", "--repair", "--optimize"}) {
    Ok(fmt::format("convert counter.pb changed.pb --fetch y {}", flags));
    EXPECT_EQ(Ok("run changed.pb --feed counts=true --feed x=4"), R"({"y": -5})") << flags;
    Ok(fmt::format("convert counter.pb changed.pb --fetch y --set counts=true {}", flags));
    EXPECT_EQ(Ok("run changed.pb --feed x=4"), R"({"y": -5})") << flags;
    EXPECT_THAT(Ops("changed.pb"), Not(Contains("Identity"))) << "TensorFlow cannot assign through one";
  }
}

TEST_F(Converting, NeverDropsTheNeedForACheckpoint) {
  Put("alone/graph.meta", Get("v2/model.ckpt.meta"));
  Ok("convert alone/graph.meta alone/cut.pb --fetch y --optimize");
  EXPECT_THAT(Refused("run alone/cut.pb --feed '[[0,1,0,1]]'"), HasSubstr("--checkpoint"));
  EXPECT_THAT(Refused("convert alone/graph.meta alone/frozen.pb --freeze"), HasSubstr("--checkpoint"));
}

TEST_F(Converting, SetRemovesTheBranchNotTaken) {
  Ok("convert served set.pb --fetch power --set negate=false --verify");
  EXPECT_THAT(Ops("set.pb"), AllOf(Not(Contains("If")), Not(Contains("Neg"))));
  EXPECT_EQ(Ok("run set.pb --feed 4"), R"({"power": 16.0})");

  TestGraph g;
  g.Op("Switch", {g.Input("x", DType::kFloat32, {2}), g.Input("training", DType::kBool, {})}, {{"T", DType::kFloat32}},
       "s");
  g.Op("Merge", {g.Op("Neg", {"s"}, {}, "off"), g.Op("Square", {"s:1"})}, {{"N", int64_t{2}}}, "m");
  g.Op("Identity", {"m:1"}, {}, "taken");
  PutModel("cond.pb", g.model);
  Ok("convert cond.pb on.pb --set training=true --fetch m --fetch taken");
  EXPECT_THAT(Ops("on.pb"), AllOf(Not(Contains("Switch")), Not(Contains("Merge")), Not(Contains("Neg"))));
  EXPECT_EQ(Ok("run on.pb --feed '[2,3]'"), R"({"m": [4.0, 9.0], "taken": 1})");
  EXPECT_THAT(Refused("convert cond.pb none.pb --set training=true --fetch off"), HasSubstr("never taken"));
  Ok("convert cond.pb index.pb --set training=true --fetch m:1 --optimize");
  EXPECT_EQ(Ok("run index.pb --feed '[2,3]'"), R"({"m:1": 1})");
  Ok("convert cond.pb side.pb --set training=true --fetch s:1");
  EXPECT_EQ(Ok("run side.pb --feed '[2,3]'"), R"({"s:1": [2.0, 3.0]})");
}

TEST_F(Converting, CutsAGraphIntoStages) {
  TestGraph g;
  g.Op("Unpack", {g.Input("x", DType::kFloat32, {2, 3})}, {{"num", int64_t{2}}}, "rows");
  g.Op("Sub", {"rows:1", "rows"}, {}, "y");
  PutModel("whole.pb", g.model);
  Ok("convert whole.pb first.pb --fetch rows --fetch rows:1");
  Ok("convert whole.pb second.pb --input rows --input rows:1 --verify");
  EXPECT_THAT(Ops("second.pb"), ElementsAre("Placeholder", "Placeholder", "Sub"));
  Ok("run first.pb --feed '[[1,2,3],[5,7,9]]' -o between.npz");
  EXPECT_EQ(Ok("run second.pb --feed between.npz"), R"({"y:0": [4.0, 5.0, 6.0]})");

  Ok("convert whole.pb free.pb --shape 'x=2x?'");
  EXPECT_EQ(Ok("run free.pb --feed '[[1],[3]]'"), R"({"y:0": [2.0]})");
}

TEST_F(Converting, RenamesNodesAndKeysTogether) {
  Ok("convert v2 renamed.pb --rename-scope net=tower/net --fetch y --fetch net/b --verify");
  EXPECT_EQ(Ok("run renamed.pb --fetch tower/net/b"), R"({"tower/net/b": [10.0, 20.0, 30.0]})");
  Ok("convert v2 weights.npz --rename-scope net=");
  Ok("convert weights.npz weights.json");
  EXPECT_THAT(Get("weights.json"), AllOf(HasSubstr(R"("w": [[0.0, 1.0, 2.0], )"), HasSubstr(R"("bias": [10.0)")));
  EXPECT_THAT(Refused("convert v2 a.pb --rename-scope x=y"), HasSubstr("two nodes the name y"));
  EXPECT_THAT(Refused("convert v2 a.pb --rename-scope ne=x"), HasSubstr("no scope ne"));
}

TEST_F(Converting, OptimizeFoldsBatchNormAndMergesDuplicates) {
  TestGraph g;
  const AttrMap window = {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}};
  const auto norm = [&](const std::string& x, int64_t channels) {
    const std::string c = g.Op("Identity", {g.Const(Ramp({channels}))});
    return g.Op("FusedBatchNormV3", {x, c, c, c, c}, {{"is_training", false}});
  };
  std::string x = g.Op("Conv2D", {g.Input("x", DType::kFloat32, {1, 4, 4, 2}), g.Const(Ramp({3, 3, 2, 3}))}, window);
  x = norm(g.Op("BiasAdd", {x, g.Const(Ramp({3}))}), 3);
  x = norm(g.Op("DepthwiseConv2dNative", {x, g.Const(Ramp({2, 2, 3, 2}))}, window), 6);
  x = g.Op("Mul", {g.Op("Conv2D", {x, g.Const(Ramp({1, 1, 6, 2}))}, window), g.Op("Sqrt", {g.Const(Ramp({2}))})});
  g.Op("AddV2", {g.Op("Relu", {x}), g.Op("Relu", {x})}, {}, "y");
  PutModel("net.pb", g.model);
  Ok("convert net.pb fast.pb --optimize --verify");
  std::multiset<std::string> ops = Ops("fast.pb");
  ops.erase("Const");
  EXPECT_THAT(ops, ElementsAre("AddV2", "BiasAdd", "BiasAdd", "Conv2D", "Conv2D", "DepthwiseConv2dNative",
                               "Placeholder", "Relu"));
}

TEST_F(Converting, OptimizeKeepsRandomOpsApartAndLargeFillsSmall) {
  TestGraph g;
  const std::string shape = g.Const(Tensor::Vector<int32_t>({100000}));
  const auto noise = [&] { return g.Op("RandomUniform", {shape}, {{"dtype", DType::kFloat32}}); };
  g.Op("AddN", {noise(), noise(), g.Op("Fill", {shape, g.Const(1.0F)})}, {{"N", int64_t{3}}});
  PutModel("noise.pb", g.model);
  Ok("convert noise.pb out.pb --optimize --verify");
  EXPECT_EQ(Ops("out.pb").count("RandomUniform"), 2);
  EXPECT_LT(Get("out.pb").size(), 1000);
}

TEST_F(Converting, OptimizeRefusesAnOutputThatItWouldLose) {
  Put("nameless.pbtxt", R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
                           node { op: "Identity" input: "x" })");
  EXPECT_THAT(Refused("convert nameless.pbtxt out.pb --optimize"), HasSubstr("output of the graph has no name"));
}

TEST_F(Converting, RepairWritesStockOps) {
  TestGraph g;
  std::string x = g.Op("_FusedConv2D",
                       {g.Input("x", DType::kFloat32, {1, 2, 6, 5}), g.Const(Ramp({3, 3, 2, 4})), g.Const(Ramp({4})),
                        g.Const(Ramp({4, 1, 1}))},
                       {{"T", DType::kFloat32},
                        {"strides", Ints({1, 1, 2, 1})},
                        {"padding", Text("SAME")},
                        {"data_format", Text("NCHW")},
                        {"num_args", int64_t{2}},
                        {"fused_ops", AttrList{Text("BiasAdd"), Text("Prelu")}}});
  x = g.Op("MaxPool", {x},
           {{"ksize", Ints({1, 1, 2, 3})},
            {"strides", Ints({1, 1, 1, 1})},
            {"padding", Text("VALID")},
            {"data_format", Text("NCHW")},
            {"from_the_future", true}});
  g.model.graph.nodes.back().device = "/gpu:0";
  g.Op("AssignSub", {g.Const(1.0F), g.Const(2.0F)}, {{"T", DType::kFloat32}}, "leftover");
  PutModel("odd.pb", g.model);
  Ok("convert odd.pb stock.pbtxt --repair --verify");
  for (const char* gone : {"op: \"_FusedConv2D", "op: \"Prelu", "from_the_future", "/gpu", "AssignSub"})
    EXPECT_THAT(Get("stock.pbtxt"), Not(HasSubstr(gone)));
  for (const Node& node : LoadModel(Path("stock.pbtxt")).graph.nodes) {
    if (node.op == "Conv2D" || node.op == "MaxPool") {
      EXPECT_EQ(node.attrs.String("data_format"), "NHWC");
    }
  }
}

TEST_F(Converting, VerifyWritesNothingOnADifference) {
  EXPECT_THAT(Refused("convert served out.pb --set negate=true --verify --feed negate=false", 1),
              HasSubstr("not written"));
  EXPECT_FALSE(PathExists(Path("out.pb")));
}

TEST_F(Converting, ReplacesAFolderOnlyWithForce) {
  Ok("convert v2 out/");
  EXPECT_EQ(Ok("run out --feed 'x=[[0,1,0,1]]'"), R"({"y": [[22.0, 34.0, 46.0]]})");
  EXPECT_THAT(Refused("convert served out/"), HasSubstr("--force"));
  Ok("convert served out --to saved-model --force");
  EXPECT_EQ(Ok("run out --signature count"), R"({"count": 41})");
  EXPECT_THAT(Refused("convert served v1/ --force"), HasSubstr("not a SavedModel"));
}

TEST_F(Converting, MakesTheFolderThatAVersionLiesIn) {
  Ok("convert v2 serving/1/");
  EXPECT_EQ(Ok("run serving --feed 'x=[[0,1,0,1]]'"), R"({"y": [[22.0, 34.0, 46.0]]})");
}

TEST_F(Converting, LargeWeightsGoToASavedModelsCheckpoint) {
  TestGraph g;
  g.Op("MatMul", {g.Input("x", DType::kFloat32, {1, 40}), g.Const(Ramp({40, 50}))}, {}, "y");
  g.Op("Identity", {g.Const(Tensor::Vector(std::vector<std::string>(300, "word")))}, {}, "words");
  PutModel("net.pb", g.model);
  WriteSavedModel(g.model, Path("big"), 0);
  EXPECT_EQ(LoadModel(Path("big")).checkpoint->entries().size(), 2);
  EXPECT_EQ(Ok("diff net.pb big --shape x=1x40 --atol 1e-4"), "no difference");
  EXPECT_THAT([] { RequireGraphFits(uint64_t{1} << 31); },
              testing::ThrowsMessage<Error>(HasSubstr("--to saved-model")));
}

TEST_F(Converting, DiffNamesWhatChanged) {
  const auto put = [&](std::string_view name, float weight, const char* last_op) {
    TestGraph g;
    const std::string w = g.Op(
        "Const", {}, {{"dtype", DType::kFloat32}, {"value", Constant::Of(Tensor::Vector<float>({1, weight}))}}, "w");
    g.Op(last_op, {g.Op("Exp", {g.Input("x", DType::kFloat32, {2})}, {}, "e"), w}, {}, "y");
    PutModel(name, g.model);
  };
  put("a.pb", 2, "Mul");
  put("weight.pb", 2.5, "Mul");
  put("op.pb", 2, "Div");
  EXPECT_THAT(Refused("diff a.pb weight.pb", 1),
              testing::StartsWith("weight w: 1 of 2 values differ; at [1] 2 against 2.5"));
  EXPECT_THAT(Refused("diff a.pb weight.pb --json", 1), HasSubstr(R"("absolute": {"error": 0.5, "at": [1]})"));
  EXPECT_EQ(Ok("diff a.pb weight.pb --atol 0.5"), "no difference");
  EXPECT_EQ(Refused("diff a.pb op.pb", 1), "node y: op Mul against Div\n");
  EXPECT_THAT(Refused("diff a.pb weight.pb --feed '[0,0]'", 1),
              AllOf(HasSubstr("output y:0"), HasSubstr("first-difference w:0")));

  Ok("run a.pb --feed '[1,1]' -o a.json");
  Ok("run a.pb --feed '[1,1]' -o a/");
  Ok("run op.pb --feed '[1,1]' -o op.npz");
  EXPECT_EQ(Ok("diff a.json a"), "no difference");
  EXPECT_THAT(Refused("diff a/ op.npz", 1), HasSubstr("tensor y:0: 1 of 2 values differ"));
}

}  // namespace
}  // namespace tensorctl
