// validate, diff and --check-numerics on exports.
#include "tests/exports/export_test.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class ExportChecks : public ExportTest {
 protected:
  std::vector<nlohmann::json> Codes(const std::string& arguments) const {
    return Column(Json("validate " + arguments)["findings"], "code");
  }

  static constexpr const char* kData = "tagger/variables/variables.data-00000-of-00001";
};

TEST_F(ExportChecks, SoundExportsGetNoWarning) { Ok("validate tagger convnet hub --strict"); }

TEST_F(ExportChecks, MissingFilesAreErrors) {
  std::filesystem::remove(Path(kData));
  EXPECT_THAT(Refused("validate tagger", 1), HasSubstr("variables.data-00000-of-00001"));
  std::filesystem::remove_all(Path("tagger/variables"));
  EXPECT_THAT(Refused("validate tagger", 1), HasSubstr("missing-checkpoint"));
}

TEST_F(ExportChecks, AFlippedBitFailsTheChecksum) {
  std::string data = Get(kData);
  data[5] ^= 1;
  Put(kData, data);
  EXPECT_THAT(Refused("validate tagger", 1), HasSubstr("checksum"));
}

TEST_F(ExportChecks, AnotherModelsCheckpointIsNoticed) {
  EXPECT_THAT(Codes("convnet --checkpoint checkpoints/wider"), Contains("checkpoint-mismatch"));
  EXPECT_THAT(Codes("convnet --checkpoint checkpoints/renamed"), ElementsAre("foreign-checkpoint"));
  EXPECT_THAT(Codes("convnet --checkpoint hub/variables"), Contains("checkpoint-lacks-variable"));
}

TEST_F(ExportChecks, ANanInAWeightIsFoundByItsName) {
  EXPECT_THAT(Refused("validate convnet --checkpoint checkpoints/diverged --strict", 1),
              AllOf(HasSubstr("non-finite-weights"), HasSubstr("logits/bias")));
}

TEST_F(ExportChecks, AMaskInTracedCodeIsNoDivergedWeight) {
  const auto codes = [&](float other) {
    TestGraph g;
    const Tensor values = Tensor::Vector<float>({other, -std::numeric_limits<float>::infinity()});
    const std::string added =
        g.Op("Const", {}, {{"value", Constant::Of(values)}, {"dtype", DType::kFloat32}}, "PartitionedCall/mask");
    g.Op("AddV2", {g.Input("x"), added});
    PutModel("traced.pb", g.model);
    return Codes("traced.pb");
  };
  EXPECT_THAT(codes(0), testing::IsEmpty());
  EXPECT_THAT(codes(0.3F), ElementsAre("non-finite-weights"));
}

TEST_F(ExportChecks, WarningsReachInsideFunctions) {
  EXPECT_THAT(Codes("convnet --signature training"), testing::IsSupersetOf({"training-mode", "dropout-active"}));
}

TEST_F(ExportChecks, TracingNumbersAreNoDifference) {
  ASSERT_NE(Get("hub/saved_model.pb"), Get("hub_again/saved_model.pb"));
  EXPECT_EQ(Ok("diff hub hub_again"), "no difference");
}

TEST_F(ExportChecks, TheOrderOfKerassSecondCopiesIsNoDifference) {
  ASSERT_NE(Get("doubled/variables/variables.index"), Get("doubled_again/variables/variables.index"));
  EXPECT_EQ(Ok("diff doubled doubled_again"), "no difference");
  EXPECT_EQ(Ok("run doubled --fetch variables/0/dense/kernel"),
            Ok("run doubled_again --fetch variables/0/dense/kernel"));
  EXPECT_EQ(Json("inspect doubled")["parameters"], 18);
}

TEST_F(ExportChecks, DiffComparesAssetsAndTables) {
  Put("hub_again/assets/words.txt", "red\nblue\ngreen\n");
  EXPECT_THAT(Column(Json("diff hub hub_again")["differences"], "kind"), ElementsAre("asset", "table"));
}

TEST_F(ExportChecks, DiffNamesTheWeightAndTheFirstTensorThatDiffer) {
  std::filesystem::copy(Path("convnet"), Path("other"), std::filesystem::copy_options::recursive);
  std::filesystem::remove_all(Path("other/variables"));
  std::filesystem::rename(Path("checkpoints/diverged"), Path("other/variables"));
  EXPECT_THAT(Column(Json("diff convnet other")["differences"], "variable"), ElementsAre("logits/bias"));
  const nlohmann::json last = Json("diff convnet other --feed convnet_input.npy")["differences"].back();
  EXPECT_EQ(last["kind"], "first-difference");
  EXPECT_THAT(last["name"].get<std::string>(), HasSubstr("convnet/logits/"));
}

TEST_F(ExportChecks, NanOnBothSidesIsSaid) {
  const std::string arguments = " --signature logarithms --feed x=0.5";
  EXPECT_THAT(Column(Json("diff hub hub_again" + arguments)["both_nan"], "name"), ElementsAre("last"));
  EXPECT_THAT(Refused("convert hub frozen.pb --verify" + arguments, 0), HasSubstr("NaN"));
}

TEST_F(ExportChecks, CheckNumericsStopsAtTheFirstNodeInsideALoop) {
  const std::string run = "run hub --signature logarithms --check-numerics --feed x=";
  Ok(run + "100");
  EXPECT_THAT(Refused(run + "0.5", 1), AllOf(HasSubstr("while/Log"), HasSubstr("makes a NaN"), HasSubstr("-0.693")));
  EXPECT_THAT(Refused(run + "1", 1), HasSubstr("makes an infinity"));
}

TEST_F(ExportChecks, CheckNumericsLetsAMaskThrough) {
  TestGraph g;
  const std::string mask = g.Const(Tensor::Vector<float>({0, -std::numeric_limits<float>::infinity()}));
  g.Op("Softmax", {g.Op("AddV2", {g.Input("x"), mask})}, {}, "y");
  PutModel("masked.pb", g.model);
  EXPECT_EQ(Ok("run masked.pb --check-numerics --feed [[1,2]]"), R"({"y:0": [[1.0, 0.0]]})");
}

TEST_F(ExportChecks, OptimizeKeepsATiedWeightOnce) {
  TestGraph g;
  const std::string table = g.Const(Tensor::Vector(std::vector<float>(1 << 20, 0.5F)).Reshaped({1 << 12, 1 << 8}));
  const std::string rows = g.Op("GatherV2", {table, g.Input("ids", DType::kInt32, {-1}), g.Int(0)});
  g.Op("MatMul", {rows, g.Op("Transpose", {table, g.Const(Tensor::Vector<int32_t>({1, 0}))})}, {}, "logits");
  PutModel("tied.pb", g.model);
  Ok("convert tied.pb optimized.pb --optimize --verify");
  EXPECT_EQ(Json("inspect optimized.pb")["parameters"], 1 << 20);
}

}  // namespace
}  // namespace tensorctl
