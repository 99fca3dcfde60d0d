// What a release stored still opens, and what it offered to scripts is still there. testdata/released has its records.
#include <filesystem>
#include <regex>
#include <set>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "lib/codecs/json.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

// As make.py spells them. Any value stands for a null, which promises no type.
void AddFields(const Json& value, const std::string& path, std::set<std::string>& fields) {
  fields.insert({fmt::format("{} {}", path, value.type_name()), path + " null"});
  if (!value.is_structured()) return;
  for (const auto& [key, member] : value.items())
    AddFields(member, fmt::format("{}/{}", path, value.is_array() ? "*" : key), fields);
}

// The last bits depend on the processor.
std::string WithThreeDecimals(const std::string& text) {
  return std::regex_replace(text, std::regex(R"((\.\d{3})\d+)"), "$1");
}

class Released : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    std::filesystem::copy("testdata/released/stored", Path(""), std::filesystem::copy_options::recursive);
  }

  const Json interface_ = ParseJson(MapFile("testdata/released/interface.json").view);
};

TEST_F(Released, ScopedJsonAndConvertedModelsGiveTheSameResults) {
  for (const auto& [arguments, expected] : interface_["runs"].items()) {
    Put("expected.json", expected.dump());
    Ok(arguments + " --expect expected.json");
    EXPECT_EQ(ParseJson(Ok(arguments)).size(), expected.size()) << arguments;
  }
}

TEST_F(Released, AConvertedModelKeepsItsSignatures) {
  for (const char* model : {"served.pb", "served.pbtxt", "served.json"}) {
    const Json overview = ParseJson(Ok(fmt::format("inspect {} --json", model)));
    EXPECT_EQ(overview["signatures"], Json::array({"count", "lookup", "serving_default"})) << model;
    EXPECT_EQ(overview["outputs"][0]["name"], "power") << model;
  }
}

TEST_F(Released, HalfFinishedJobsGoOn) {
  for (const Json& job : interface_["jobs"]) {
    const std::string result = job["result"];
    const bool is_table = !IsFolder(Path(result));
    const std::string begun = is_table ? Get(result + ".partial") : "";
    const Outcome outcome = Call(job["arguments"].get<std::string>() + " --resume");
    EXPECT_EQ(outcome.status, job["status"]) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("resumed after")) << result;
    if (is_table) {
      EXPECT_THAT(Get(result), StartsWith(begun.substr(0, 150)));
      EXPECT_EQ(WithThreeDecimals(Get(result)), WithThreeDecimals(Get("whole/" + result)));
    } else {
      Ok(fmt::format("diff {0} whole/{0} --atol 1e-6", result));
    }
  }
}

TEST_F(Released, FinishedJobsStayAsTheyAre) {
  const std::string scores = Get("whole/scores.csv");
  Ok("run scoped.json --each rows.csv -o whole/scores.csv --resume");
  EXPECT_EQ(Get("whole/scores.csv"), scores);
}

TEST_F(Released, ABaselineIsCompared) {
  const Json report = ParseJson(Ok("bench scoped.json --runs 3 --threads 1 --baseline baseline.json --json"));
  EXPECT_EQ(report["baseline_median_ms"], ParseJson(Get("baseline.json"))["latency_ms"]["median"]);
}

TEST_F(Released, EveryFlagIsStillTaken) {
  for (const auto& [command, flags] : interface_["flags"].items()) {
    const std::string help = Ok(command + " --help");
    for (const std::string flag : flags) {
      const std::vector<std::string_view> words = SplitText(flag, ' ');
      const std::string choice = words.size() > 1 ? fmt::format(" ([^ ]*\\|)?{}", words[1]) : "";
      EXPECT_THAT(help, ContainsRegex(fmt::format("\n  ([^ ]*,)?{}{}[^-a-z0-9]", words[0], choice))) << command;
    }
  }
}

TEST_F(Released, EveryJsonFieldIsStillPrinted) {
  for (const Json& call : interface_["json"]) {
    const std::string arguments = call["arguments"];
    const Outcome outcome = Call(arguments, "CUDA_VISIBLE_DEVICES=");
    EXPECT_EQ(outcome.status, call["status"]) << arguments;
    std::set<std::string> fields;
    const std::string documents = std::regex_replace(outcome.out, std::regex("\n\\{"), "\f{");
    for (const std::string_view document : SplitText(documents, '\f')) AddFields(ParseJson(document), "", fields);
    for (const std::string field : call["fields"]) EXPECT_THAT(fields, Contains(field)) << arguments;
  }
}

TEST_F(Released, RefusalsKeepTheirStatuses) {
  for (const auto& [arguments, status] : interface_["statuses"].items()) Refused(arguments, status);
}

}  // namespace
}  // namespace tensorctl
