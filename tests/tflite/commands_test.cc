// TFLite files in each subcommand. testdata/tflite/make.py says what the models compute.
#include <filesystem>

#include "lib/codecs/json.h"
#include "lib/codecs/zip.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class TfliteCommands : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    using std::filesystem::copy_options;
    std::filesystem::copy("testdata/tflite", Path(""), copy_options::recursive | copy_options::skip_existing);
  }

  static std::string Picture(std::string_view pixel) { return fmt::format("[[[{0},{0}],[{0},{0}]]]", pixel); }

  std::string Scores(std::string_view model, std::string_view pixel, std::string_view flags = "") const {
    return Ok(fmt::format("run {} --feed '{}' {}", model, Picture(pixel), flags));
  }

  static constexpr std::string_view kGreen = "[-108,72,-38]";  // (20, 200, 90) out of 255
  static constexpr std::string_view kGreenScores = R"({"scores": [[-116, 79, -91]]})";
  static constexpr std::string_view kRealGreenScores = R"({"scores": [[0.046875, 0.80859375, 0.14453125]]})";
};

TEST_F(TfliteCommands, IntegersPassAsTheyAreAndFloatsAreQuantized) {
  EXPECT_EQ(Scores("colours_int8.tflite", kGreen), kGreenScores);
  EXPECT_EQ(Scores("colours_int8.tflite", "[0.0784,0.7843,0.3529]"), kGreenScores);
  EXPECT_EQ(Scores("colours_int8.tflite", kGreen, "--dequantize"), kRealGreenScores);
  EXPECT_THAT(Refused(fmt::format("run colours_int8.tflite --feed '{}'", Picture("[0,200,0]"))), HasSubstr("int8"));
}

TEST_F(TfliteCommands, RowsOfBothKindsGetAWarning) {
  const std::string reals = fmt::format("picture\n\"{}\"\n", Picture("[0,1,0.5]"));
  Put("reals.csv", reals);
  Put("mixed.csv", fmt::format("{}\"{}\"\n", reals, Picture("[0,1,0]")));
  EXPECT_THAT(Call("run colours_int8.tflite --each reals.csv").err,
              AllOf(HasSubstr("0 failed"), Not(HasSubstr("7.0"))));
  EXPECT_THAT(Call("run colours_int8.tflite --each mixed.csv").err, HasSubstr("some items gave picture integers"));
}

TEST_F(TfliteCommands, ExpectedIntegersMayBeStepsOff) {
  Put("near.json", R"({"scores": [[-116, 80, -92]]})");
  const std::string command = fmt::format("run colours_int8.tflite --feed '{}' --expect near.json", Picture(kGreen));
  EXPECT_EQ(Call(command + " --rtol 0.5").status, 1);
  EXPECT_EQ(Call(command + " --atol 1").status, 0);
}

TEST_F(TfliteCommands, PackedLabelsServeTopK) {
  EXPECT_THAT(Scores("colours_int8.tflite", kGreen, "--top-k 2"),
              AllOf(HasSubstr(R"("green", "blue")"), HasSubstr("0.80859375, 0.14453125")));
  Put("own.txt", "rouge\nvert\nbleu\n");
  EXPECT_THAT(Scores("colours_int8.tflite", kGreen, "--top-k 1 --labels own.txt"), HasSubstr("vert"));
}

TEST_F(TfliteCommands, ReportsGiveScalesAndZeroPoints) {
  for (const char* command : {"inspect", "validate"}) {
    EXPECT_THAT(Ok(fmt::format("{} colours_int8.tflite", command)),
                HasSubstr("int8 [?,3], scale 0.00390625, zero point -128"));
  }
  const Json report = ParseJson(Ok("inspect colours_int8.tflite --json"));
  EXPECT_EQ(report["outputs"][0]["scale"], 1.0 / 256);
  EXPECT_EQ(report["inputs"][0]["zero_point"], -128);
  EXPECT_EQ(report["parameters"], 3 * 3 + 3);
}

TEST_F(TfliteCommands, AConvertedModelKeepsItsScales) {
  for (const char* flags : {"", "--optimize", "--optimize --rename-scope PartitionedCall=last"}) {
    Ok(fmt::format("convert colours_int8.tflite out.pb {} --verify", flags));
    EXPECT_EQ(Scores("out.pb", "[0.0784,0.7843,0.3529]", "--dequantize"), kRealGreenScores) << flags;
  }
}

TEST_F(TfliteCommands, DiffComparesPrecisionsByTheirRealValues) {
  const std::string command = "diff colours.tflite colours_int8.tflite --feed green.json";
  EXPECT_EQ(Call(command + " --atol 0.01").status, 0);
  EXPECT_EQ(Call(command + " --atol 0.00001").status, 1);
}

TEST_F(TfliteCommands, TheFileIsKnownByItsContent) {
  Put("misnamed.pb", Get("colours_int8.tflite"));
  Put("download.zip", EncodeZip({{"lite/1.tflite", Get("colours_int8.tflite")}}));
  Put("folder/model.tflite", Get("colours_int8.tflite"));
  for (const char* model : {"misnamed.pb", "download.zip", "folder", "- <misnamed.pb"})
    EXPECT_EQ(Scores(model, kGreen), kGreenScores) << model;
  Put("short.tflite", Get("colours.tflite").substr(0, 900));
  EXPECT_THAT(Refused("inspect short.tflite"), HasSubstr("damaged or cut short"));
}

TEST_F(TfliteCommands, SignaturesShareInitializedVariables) {
  EXPECT_EQ(Ok("run tally.tflite --signature scale --feed '[3]'"), R"({"product": [30.0]})");
  EXPECT_EQ(Ok("run tally.tflite --signature add --feed '[2]' --steps 3"), R"({"total": [16.0]})");
}

TEST_F(TfliteCommands, StateIsCarriedOnlyWhenAsked) {
  Put("rows.jsonl", "{\"x\": [1]}\n{\"x\": [2]}\n");
  const std::string command = "run tally.tflite --signature add --each rows.jsonl";
  const Outcome reset = Call(command);
  EXPECT_THAT(reset.out, AllOf(HasSubstr("11.0"), HasSubstr("12.0")));
  EXPECT_THAT(reset.err, HasSubstr("--keep-state"));
  const Outcome kept = Call(command + " --keep-state");
  EXPECT_THAT(kept.out, AllOf(HasSubstr("11.0"), HasSubstr("13.0")));
  EXPECT_THAT(kept.err, Not(HasSubstr("--keep-state")));
  EXPECT_THAT(Refused(command + " --keep-state --shard 0/2", 2), HasSubstr("one after the other"));
  EXPECT_THAT(Refused(command + " --steps 2", 2), HasSubstr("--keep-state"));
}

TEST_F(TfliteCommands, ALoopFillsItsList) {
  EXPECT_EQ(Ok("run sequence.tflite --feed '[[[2,4]],[[6,8]],[[10,12]]]'"),
            R"({"sums": [[[1.0, 2.0]], [[4.0, 6.0]], [[9.0, 12.0]]]})");
}

TEST_F(TfliteCommands, FlexOpsAreTensorFlowsAndAMissingOneStopsOnlyWhatNeedsIt) {
  EXPECT_EQ(Ok("run flex.tflite --feed '[2,1,1,4]' --fetch rolled --fetch determinant"),
            R"({"rolled": [4.0, 2.0, 1.0, 1.0], "determinant": 7.0})");
  EXPECT_THAT(Refused("run flex.tflite --feed '[2,1,1,4]'", 4), HasSubstr("RandomGammaGrad"));
  EXPECT_THAT(Refused("convert flex.tflite out.pb", 4), HasSubstr("RandomGammaGrad"));
}

TEST_F(TfliteCommands, OtherCustomOpsAreRefusedByName) {
  // The names are as long as the one that they replace.
  for (const auto& [name, cause] :
       {std::pair("OurOwnSpecialFilter", "custom op"), {"edgetpu-custom-op\0\0", "accelerator"}}) {
    std::string file = Get("flex.tflite");
    const size_t at = file.find("FlexRandomGammaGrad");
    file.replace(at, 19, name, 19)[at - 4] = static_cast<char>(std::string_view(name).size());
    Put("custom.tflite", file);
    EXPECT_THAT(Refused("run custom.tflite --feed '[2,1,1,4]'", 4), AllOf(HasSubstr(name), HasSubstr(cause)));
  }
}

TEST_F(TfliteCommands, BfloatIsUsedOrRefusedByName) {
  const Outcome outcome = Call("run colours.tflite --feed green.json --precision bf16 --top-k 1");
  if (outcome.status == 0) {
    EXPECT_THAT(outcome.out, HasSubstr("[[1]]"));
  } else {
    EXPECT_EQ(outcome.status, 4);
    EXPECT_THAT(outcome.err, HasSubstr("bf16"));
  }
}

}  // namespace
}  // namespace tensorctl
