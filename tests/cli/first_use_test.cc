// The mistakes of someone who has a model and has read nothing: each message names the next thing to type.
#include "lib/codecs/image.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class FirstUse : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    TestGraph gray;
    gray.Op("Neg", {gray.Input("x", DType::kFloat32, {-1, 4, 5, 1})}, {}, "y");
    PutModel("gray.pb", gray.model);
    Put("photos/a.png", EncodePng(Tensor::Vector<uint8_t>({1, 2, 3}).Reshaped({1, 1, 3}), -1));
  }
};

TEST_F(FirstUse, ALostCommandLineGetsTheUsage) {
  EXPECT_THAT(Refused("", 2), HasSubstr("Compute a model's outputs"));
  EXPECT_THAT(Refused("freeze v2", 2), HasSubstr("convert    Write a model as ONNX or TFLite, quantize, freeze"));
  EXPECT_THAT(Refused("v2", 2), HasSubstr("tensorctl inspect v2"));
  EXPECT_THAT(Refused("run gray.pb photos/a.png", 2), HasSubstr("its own --feed"));
  EXPECT_THAT(Refused("run gray.pb --feeds=x", 2), HasSubstr("did you mean --feed"));
  EXPECT_THAT(Refused("convert v2 -o frozen.pb", 2), HasSubstr("usage: tensorctl convert MODEL OUT"));
  EXPECT_THAT(Refused("convert v2 frozen", 2), HasSubstr("end it in .pb"));
}

TEST_F(FirstUse, AnImageThatDoesNotFitGetsTheFlagsThatMendIt) {
  EXPECT_THAT(Refused("run gray.pb --feed photos/a.png --resize 2x2 --channels rgb"),
              HasSubstr("use --resize 4x5 --channels gray"));
  EXPECT_THAT(Refused("run gray.pb --each photos --resize 4x5 --mean 1,2,3", 1), HasSubstr("use --channels gray"));
}

TEST_F(FirstUse, AnInputOfOneChannelGetsGray) {
  Ok("run gray.pb --feed photos/a.png --channels gray --output gray.npz");
  Ok("run gray.pb --feed photos/a.png --expect gray.npz");
  Ok("run gray.pb --each photos");
}

TEST_F(FirstUse, EveryCommandTakesAnImage) {
  for (const char* command : {"validate gray.pb", "inspect gray.pb", "bench gray.pb --runs 1", "diff gray.pb gray.pb",
                              "convert gray.pb b.pb --verify"})
    Ok(fmt::format("{} --feed photos/a.png --resize 4x5 --channels gray", command));
  EXPECT_THAT(Refused("bench gray.pb --feed photos/a.png --resize 2x2 --channels gray"), HasSubstr("use --resize 4x5"));
  EXPECT_THAT(Refused("run gray.pb --each x=photos --resize 4x5 --channels bgr", 1), HasSubstr("use --channels gray"));
}

TEST_F(FirstUse, AFileIsABatchOfOneString) {
  TestGraph g;
  g.Op("StringLength", {g.Input("text", DType::kString, {-1})}, {}, "length");
  PutModel("counts.pb", g.model);
  Put("poem.txt", "four");
  EXPECT_EQ(Ok("run counts.pb --feed @poem.txt"), R"({"length:0": [4]})");
  EXPECT_THAT(Refused("run counts.pb --feed text=four"), HasSubstr(R"(text='"four"')"));
}

TEST_F(FirstUse, AFeedThatIsMissingOrMisspeltIsAskedForInTheUsersTerms) {
  EXPECT_THAT(Refused("run served --signature lookup"), HasSubstr("add --feed examples="));
  EXPECT_THAT(Refused("run served --feed examples=1"), HasSubstr("with --signature lookup there is one of that name"));
  EXPECT_THAT(Refused("run gray.pb --feed x=1,2"), AllOf(HasSubstr("'x=[1, 2]'"), Not(HasSubstr("quotes"))));
  TestGraph g;
  g.Op("Neg", {g.Input("x", DType::kFloat32, {-1, -1, 3})});
  PutModel("open.pb", g.model);
  EXPECT_THAT(Refused("bench open.pb"), AllOf(HasSubstr("its shape is [?,?,3]"), HasSubstr("--shape x:0=1x64x3")));
}

TEST_F(FirstUse, RowsOfFeaturesAreExamples) {
  const std::string results = R"({"id": "0", "outputs": {"id": 2, "weight": 3.0}})"
                              "\n"
                              R"({"id": "1", "outputs": {"id": -1, "weight": 1.0}})";
  Put("rows.csv", "word,label,weight\nblue,yes,3\npink,no,\n");
  Put("rows.jsonl", R"({"word": "blue", "weight": 3})"
                    "\n"
                    R"({"word": "pink", "weight": null})");
  for (const char* source : {"rows.csv", "rows.jsonl", "rows.csv --batch-size 2"})
    EXPECT_EQ(Ok(fmt::format("run served --signature lookup --each {}", source)), results);

  for (const char* misspelt : {"word,wieght\nblue,3\n", "Weights,WORD\n3,blue\n"}) {
    Put("misspelt.csv", misspelt);
    EXPECT_THAT(Refused("run served --signature lookup --each misspelt.csv", 1), HasSubstr("did you mean weight?"));
  }
  Put("other.csv", "colour\nblue\n");
  EXPECT_THAT(Refused("run served --signature lookup --each other.csv", 1), HasSubstr("no value for examples"));
}

TEST_F(FirstUse, AModelBehindADatasetIsFedInItsPlace) {
  TestGraph g;
  const std::string iterator = g.Op("IteratorV2", {});
  g.Op("IteratorToStringHandle", {iterator});
  g.Op("IteratorGetNext", {iterator}, {}, "next");
  g.Op("Neg", {"next:1"}, {{"T", DType::kFloat32}}, "y");
  PutModel("piped.pb", g.model);
  EXPECT_THAT(Refused("run piped.pb", 4), HasSubstr("--feed next:1=FILE"));
  EXPECT_THAT(Ok("inspect piped.pb"), AllOf(HasSubstr("pipeline    next:1"), HasSubstr("run piped.pb --feed next:1=")));
  EXPECT_EQ(Ok("run piped.pb --feed next:1=2"), R"({"y:0": -2.0})");
}

TEST_F(FirstUse, AFeedWithoutItsBatchAxisIsToldSo) {
  EXPECT_THAT(Refused("run v2 --feed '[1,0,0,0]'"), HasSubstr("fed float32 [4]; a batch of one would be [1,4]"));
  EXPECT_THAT(Refused("run v2 --feed '[1,0,0]'"), testing::EndsWith("fed float32 [3]\n"));
}

TEST_F(FirstUse, ManyItemsAsAFeedLeadToEach) {
  Put("rows.csv", "x\n1\n");
  EXPECT_THAT(Refused("run gray.pb --feed photos"), HasSubstr("--each photos"));
  EXPECT_THAT(Refused("run gray.pb --feed x=rows.csv"), HasSubstr("--each rows.csv"));
  EXPECT_THAT(Refused("run gray.pb --feed x=x.npy"), AllOf(HasSubstr("No such file"), Not(HasSubstr("quotes"))));
}

TEST_F(FirstUse, OneRunGivesItsBestClasses) {
  Put("labels.txt", "low\nmiddle\nhigh\n");
  EXPECT_EQ(Ok("run v2 --feed '[[1,0,0,0]]' --top-k 2 --labels labels.txt"),
            R"({"labels": ["high", "middle"], "scores": [32.0, 21.0]})");
}

TEST_F(FirstUse, InspectSaysWhatAStringInputTakes) {
  EXPECT_THAT(Ok("inspect served --signature lookup"),
              AllOf(HasSubstr("weight (float32), word (string)"), HasSubstr(R"(--feed 'examples={"weight": 0}')")));
  TestGraph g;
  g.Op("DecodeWav", {g.Input("sound", DType::kString)}, {}, "samples");
  PutModel("listens.pb", g.model);
  EXPECT_THAT(Ok("inspect listens.pb"), HasSubstr("--feed sound=sound.wav"));
  EXPECT_THAT(Refused("bench listens.pb"), AllOf(HasSubstr("give it a --feed"), Not(HasSubstr("--shape"))));
}

TEST_F(FirstUse, InspectFindsThePredictionsBehindALoss) {
  TestGraph g;
  const std::string scores = g.Op("Tanh", {g.Input("x", DType::kFloat32, {-1, 3})}, {}, "Tanh_7");
  g.Op("SparseSoftmaxCrossEntropyWithLogits", {scores, g.Input("truth", DType::kInt64, {-1})}, {}, "xent");
  PutModel("trains.pb", g.model);
  EXPECT_THAT(Ok("inspect trains.pb --fetch xent"), HasSubstr("logits      Tanh_7"));
  EXPECT_THAT(Ok("inspect trains.pb --fetch Tanh_7"), Not(HasSubstr("logits")));
}

TEST_F(FirstUse, AFolderLeadsToARenamedTfjsModel) {
  Put("web/notes.json", "{}");
  Put("web/faces.json", R"({"format": "graph-model", "weightsManifest": [], "modelTopology": {"node": [
      {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": "DT_FLOAT"}}},
      {"name": "y", "op": "Neg", "input": ["x"], "attr": {"T": {"type": "DT_FLOAT"}}}]}})");
  EXPECT_EQ(Ok("run web --feed 2"), R"({"y:0": -2.0})");
}

}  // namespace
}  // namespace tensorctl
