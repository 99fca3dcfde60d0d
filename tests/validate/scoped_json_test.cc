#include "lib/formats/scoped/scoped_json.h"

#include <gmock/gmock.h>

#include "lib/analysis/names.h"
#include "lib/codecs/json.h"
#include "lib/codecs/json_text.h"
#include "lib/formats/load_model.h"
#include "lib/runtime/session.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

Model Read(const std::string& nodes) {
  const std::string text = R"({"tensorctl_graph": 1, "nodes": [)" + nodes + "]}";
  Model model{.folder = "testdata/tutorial"};
  ReadScopedJson(ModelFile(Bytes::Of(text)), {}, model);
  return model;
}

std::string Refusal(const std::string& nodes) {
  try {
    Read(nodes);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::vector<std::string> NodeNames(const Model& model) {
  std::vector<std::string> names(model.graph.nodes.size());
  std::ranges::transform(model.graph.nodes, names.begin(), &Node::name);
  return names;
}

// The signature's outputs, from float32 feeds in the order of its inputs.
std::string Results(const Model& model, const std::vector<std::string>& feeds = {}) {
  SessionOptions options{.outputs = TensorsOf(Names(model).Outputs({}))};
  std::vector<Tensor> values(feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    options.inputs.push_back(model.signatures[0].inputs[i].tensor);
    values[i] = TensorFromJson(ParseJson(feeds[i]), DType::kFloat32);
  }
  std::string text;
  for (const Tensor& result : Session(model, options).Run(values)) text += ParseJson(JsonTensor(result)).dump();
  return text;
}

Model Example(const std::string& name) { return LoadModel("testdata/tutorial/" + name + ".json"); }

TEST(ScopedJson, RunsTheTutorial) {
  EXPECT_EQ(Results(Example("constants")), "[2.5,3.5,4.5]");
  EXPECT_EQ(Results(Example("broadcasting"), {"[[2], [3]]"}), "[[2.0,20.0,200.0],[3.0,30.0,300.0]]");
  EXPECT_EQ(Results(Example("slicing")), "[3,6][[4,6],[1,3]]");
  EXPECT_EQ(Results(Example("reshape")), "[[1,2],[3,4],[5,6]][[1,4],[2,5],[3,6]]");
  EXPECT_EQ(Results(Example("sparse")), "[[0,0,7],[8,0,0]]");
  EXPECT_EQ(Results(Example("scopes")), "60.0");
  EXPECT_THAT(NodeNames(Example("scopes")), IsSupersetOf({"w", "block/v", "block/mul", "block_1/mul"}));
  EXPECT_EQ(Results(Example("sharing"), {"[[3, 4]]", "[[1, 1]]"}), "[[8.0]]");
  EXPECT_THAT(NodeNames(Example("sharing")), IsSupersetOf({"tower/w", "tower/MatMul", "tower_1/MatMul"}));
}

TEST(ScopedJson, NamesAsTensorFlowDoes) {
  EXPECT_THAT(
      NodeNames(Read(R"({"op": "constant", "value": 1, "name": "q_1"}, {"op": "constant", "value": 1, "name": "q"},
                                {"op": "constant", "value": 1, "name": "Q"})")),
      ElementsAre("q_1", "q", "Q_2"));
  EXPECT_THAT(NodeNames(Read(R"({"id": "i", "op": "constant", "value": [1]}, {"op": "/", "inputs": ["i", 2]},
                                {"op": "ConcatV2", "inputs": ["i", [3], 0]})")),
              ElementsAre("Const", "truediv/y", "truediv/Cast", "truediv/Cast_1", "truediv", "ConcatV2/values_1",
                          "ConcatV2/axis", "ConcatV2"));
}

TEST(ScopedJson, TakesAnyOp) {
  EXPECT_EQ(Results(Read(R"({"id": "s", "op": "Split", "inputs": [0, [1, 2, 3, 4]], "attrs": {"num_split": 2}},
                            {"op": "Cast", "inputs": ["s:1"], "attrs": {"DstT": "float32"}})")),
            "[3.0,4.0]");
  EXPECT_EQ(
      Results(Read(R"({"id": "n", "op": "variable", "value": 5}, {"id": "next", "op": "AssignAdd", "inputs": ["n", 2]},
                            {"op": "Neg", "inputs": ["next"]})")),
      "-7");
}

TEST(ScopedJson, InitializesWithinGlorotsBound) {
  const Model model = Read(R"({"id": "w", "op": "get_variable", "name": "w", "shape": [100, 50]},
                              {"id": "size", "op": "Abs", "inputs": ["w"]}, {"op": "Max", "inputs": ["size", [0, 1]]})");
  EXPECT_THAT(std::stod(Results(model)), AllOf(testing::Gt(0.19), testing::Le(0.2)));
}

TEST(ScopedJson, EnforcesTheRulesOfReuse) {
  const std::string make = R"({"op": "get_variable", "name": "w", "shape": [2]})";
  const auto scope = [](const std::string& reuse, const std::string& nodes) {
    return R"({"op": "variable_scope", "name": "s", "reuse": )" + reuse + R"(, "nodes": [)" + nodes + "]}";
  };
  EXPECT_THAT(Refusal(scope("false", make + ",\n" + make)),
              AllOf(HasSubstr("line 2 (nodes[0].nodes[1]): variable s/w"), HasSubstr("line 1 (nodes[0].nodes[0])")));
  EXPECT_EQ(Refusal(scope(R"("auto")", scope("false", make + "," + make))), "");
  EXPECT_THAT(Refusal(scope("true", scope("false", make))), HasSubstr("s/s/w, which does not exist"));
  EXPECT_THAT(Refusal(scope(R"("auto")", make + R"(, {"op": "get_variable", "name": "w", "shape": [3]})")),
              HasSubstr("as float32 [3]: it was made as float32 [2]"));
  EXPECT_THAT(Refusal(scope(R"("auto")", make + R"(, {"op": "get_variable", "name": "w", "dtype": "int32"})")),
              HasSubstr("as int32"));
}

TEST(ScopedJson, SaysWhatIsWrong) {
  EXPECT_THAT(Refusal("3"), HasSubstr("nodes[0] must be an object"));
  EXPECT_THAT(Refusal(R"({"op": "constant", "vaule": 1})"), HasSubstr("\"vaule\""));
  EXPECT_THAT(Refusal(R"({"op": "Reluu", "inputs": [1]})"), HasSubstr("the nearest are Relu"));
  EXPECT_THAT(Refusal(R"({"op": "Relu", "inputs": ["x"]})"), HasSubstr("the id \"x\""));
  EXPECT_THAT(Refusal(R"({"op": "Relu", "inputs": [1], "attrs": {"alpha": 1}})"), HasSubstr("no attribute alpha"));
  EXPECT_THAT(Refusal(R"({"op": "constant", "value": [1, 2], "shape": [3]})"), HasSubstr("do not fill"));
  EXPECT_THAT(Refusal(R"({"op": "constant", "value": 1, "name": "a b"})"), HasSubstr("not a legal name"));
  EXPECT_THAT(Refusal(R"({"op": "slice", "inputs": [[1]], "index": "1:x"})"), HasSubstr("has x where"));
  EXPECT_THAT(Refusal(R"({"op": "constant", "value": {"npy": "../weights.npy"}})"), HasSubstr("folder"));
  EXPECT_THAT(Refusal(R"({"id": "a", "op": "constant", "value": 1}, {"id": "a", "op": "constant", "value": 2})"),
              HasSubstr("taken, at line 1 (nodes[0])"));
}

}  // namespace
}  // namespace tensorctl
