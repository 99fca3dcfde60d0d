// Fetching, feeding and cutting inside the functions of an export.
#include "tests/exports/export_test.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using InsideFunctions = ExportTest;

TEST_F(InsideFunctions, LayersGiveKerassResults) {
  Ok("run tagger --feed tagger_input.npy --expect tagger_layers.npz");
  Ok("run convnet --feed convnet_input.npy --expect convnet_layers.npz");
}

TEST_F(InsideFunctions, AFrozenCopyHasTheSameLayers) {
  Ok("convert tagger frozen.pb");
  Ok("run frozen.pb --feed tagger_input.npy --expect tagger_layers.npz");
  Ok("convert tagger optimized.pb --optimize");
  Ok("run optimized.pb --feed tagger_input.npy --expect tagger_layers.npz");
}

TEST_F(InsideFunctions, ANodeGoesByItsPathOrATail) {
  const auto fetch = [&](const std::string& name) {
    return Json("run tagger --feed tagger_input.npy --fetch " + name).at(name);
  };
  for (const char* name :
       {"StatefulPartitionedCall_1/StatefulPartitionedCall/tagger/hidden/Tanh", "hidden/Tanh:0", "hidden/"})
    EXPECT_EQ(fetch(name), fetch("hidden")) << name;
}

TEST_F(InsideFunctions, ALayerOfANestedModelGoesByBothNames) {
  const nlohmann::json results = Json("run convnet --feed convnet_input.npy --fetch block --fetch block/dense");
  EXPECT_EQ(results["block"], results["block/dense"]);
}

TEST_F(InsideFunctions, ABadNameSaysWhatToTypeInstead) {
  const std::string run = "run tagger --feed tagger_input.npy --fetch ";
  EXPECT_THAT(Refused(run + "MatMul"),
              AllOf(HasSubstr("ambiguous"), HasSubstr("hidden/MatMul"), HasSubstr("classes/MatMul")));
  EXPECT_THAT(Refused(run + "encodr"), HasSubstr("did you mean encoder"));
  EXPECT_THAT(Refused(run + "dropout"), HasSubstr("its layers are embed, encoder, hidden, classes"));
  EXPECT_THAT(Refused("run hub --signature logarithms --feed 9 --fetch Log"), HasSubstr("inside the loop"));
}

TEST_F(InsideFunctions, FeedingALayerSparesWhatComesBefore) {
  EXPECT_EQ(Json("run tagger --feed encoder=tagger_layers.npz --fetch hidden")["hidden"].size(), 2);
  Ok("run tagger --feed encoder=tagger_layers.npz --fetch classes --expect tagger_layers.npz");
  Ok("run convnet --feed norm=convnet_layers.npz --fetch logits --expect convnet_layers.npz");
}

TEST_F(InsideFunctions, TheTwoHalvesOfACutMakeTheWhole) {
  Ok("convert tagger front.pb --fetch encoder --verify --feed tagger_input.npy");
  Ok("convert tagger back.pb --input encoder --fetch classes --optimize --verify");
  Ok("run front.pb --feed tagger_input.npy --output middle.npy");
  Ok("run back.pb --feed middle.npy --fetch classes --expect tagger_layers.npz");
  EXPECT_EQ(Json("inspect front.pb")["parameters"], 30 + 128);
  EXPECT_EQ(Json("inspect back.pb")["parameters"], 25 + 12);
}

TEST_F(InsideFunctions, AnInlinedCopyNeedsNothingBeforeACut) {
  Ok("convert tagger optimized.pb --optimize");
  Ok("run optimized.pb --feed encoder=tagger_layers.npz --fetch classes --expect tagger_layers.npz");
  Ok("convert optimized.pb back.pb --input encoder --verify");
  EXPECT_THAT(Column(Json("inspect back.pb")["inputs"], "name"), ElementsAre("encoder"));
  EXPECT_THAT(Get("back.pb"), testing::Not(HasSubstr("embeddings")));
}

TEST_F(InsideFunctions, AFolderOfInputsGivesALayersFeatures) {
  Put("texts/a.json", "[3, 1, 4, 1]");
  Put("texts/b.json", "[5, 9]");
  Ok("run tagger --each texts --fetch encoder --output features/");
  const nlohmann::json padded = Json("run tagger --feed tagger_input.npy --fetch encoder")["encoder"];
  Put("second.json", padded[1].dump());
  EXPECT_EQ(Ok("diff features/b.json.npy second.json --atol 1e-6"), "no difference");
}

TEST_F(InsideFunctions, InspectListsLayersAsKerasDoes) {
  const nlohmann::json report = Json("inspect tagger --shape 'tokens=1x4'");
  EXPECT_THAT(Column(report["layers"], "name"), ElementsAre("embed", "encoder", "hidden", "classes"));
  EXPECT_THAT(Column(report["layers"], "parameters"), ElementsAre(30, 128, 25, 12));
  // Keras takes one step more than there are tokens, to learn the shape of a step's result.
  EXPECT_THAT(Column(report["layers"], "flops"), ElementsAre(0, 5 * 2 * (3 + 4) * 16, 2 * 4 * 5, 2 * 5 * 2));
  EXPECT_EQ(report["parameters"], 195);
  EXPECT_THAT(Ok("inspect tagger --node hidden/MatMul"), HasSubstr("float32 [4,5]"));
  Ok("inspect tagger --output layers.dot");
  EXPECT_THAT(Get("layers.dot"), AllOf(HasSubstr("encoder"), HasSubstr("hidden")));
}

TEST_F(InsideFunctions, LayersLoseTheNumbersThatOlderKerasGivesTheirScopes) {
  EXPECT_THAT(Column(Json("inspect doubled")["layers"], "name"), ElementsAre("first", "second", "third"));
}

TEST_F(InsideFunctions, AProfileIsByLayerAndLooksInsideLoops) {
  EXPECT_THAT(Column(Json("bench tagger --feed tagger_input.npy --runs 1 --profile")["layers"], "layer"),
              IsSupersetOf({"encoder", "hidden"}));
  EXPECT_THAT(Column(Json("bench hub --signature logarithms --runs 1 --profile --no-optimize")["ops"], "op"),
              IsSupersetOf({"Log"}));
}

TEST_F(InsideFunctions, AWeightIsFrozenOnce) {
  Ok("convert tagger frozen.pb");
  Ok("convert frozen.pb weights.npz");
  const auto shapes = Column(Json("inspect weights.npz")["tensors"], "shape");
  EXPECT_EQ(std::ranges::count(shapes, nlohmann::json({4, 16})), 1);
}

TEST_F(InsideFunctions, VariablesHaveTheirAuthorsNames) {
  EXPECT_THAT(Column(Json("inspect tagger --variables")["variables"], "variable"),
              IsSupersetOf({"embed/embeddings", "hidden/kernel"}));
  EXPECT_EQ(Ok("run hub --fetch first/factor --fetch second/factor"), R"({"first/factor": 2.0, "second/factor": 5.0})");
}

TEST_F(InsideFunctions, WithNoSignatureCallIsRunForInference) {
  EXPECT_EQ(Ok(R"(run hub --feed 'words=["blue", "green"]')"), R"({"output_0": [20.0, 10.0]})");
  EXPECT_EQ(Ok(R"(run hub --feed '["blue"]' --signature '__call__#0')"), R"({"output_0": [-20.0]})");
  Ok("convert hub frozen.pb");
  EXPECT_EQ(Ok(R"(run frozen.pb --feed 'words=["blue"]')"), R"({"output_0": [20.0]})");
}

TEST_F(InsideFunctions, SignaturePicksASavedFunction) {
  EXPECT_THAT(Json("inspect hub")["saved_functions"], IsSupersetOf({"__call__", "logarithms", "first.__call__"}));
  EXPECT_EQ(Ok("run hub --signature second --feed x=[3]"), R"({"output_0": [15.0]})");
  EXPECT_THAT(Refused("run hub --signature logs"), HasSubstr("logarithms"));
}

}  // namespace
}  // namespace tensorctl
