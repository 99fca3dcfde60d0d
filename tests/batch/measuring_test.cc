// `eval` and `diff --each`, through the real program.
#include <cmath>
#include <filesystem>

#include "lib/codecs/json.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Measuring : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    PutScaling("same.pb", {1, 1, 1});
    Put("labels.txt", "ant\nbee\n<cat>\n");
    // The answers are 0, 0, 1, 2 and 2.
    Put("rows.jsonl", R"({"id": "a", "x": [9, 1, 0], "label": 0}
{"id": "b", "x": [5, 4, 0], "label": 1}
{"id": "c", "x": [0, 7, 1], "label": 1}
{"id": "d", "x": [0, 1, 3], "label": 2}
{"id": "e", "x": [1, 0, 8], "label": 2}
)");
  }

  void PutScaling(std::string_view name, const std::vector<float>& factors) const {
    TestGraph graph;
    const std::string x = graph.Input("x", DType::kFloat32, {kUnknownDim, std::ssize(factors)});
    graph.Op("Mul", {x, graph.Const(Tensor::Vector(factors))}, {}, "y");
    PutModel(name, graph.model);
  }

  Json Evaluated(std::string_view flags) const { return ParseJson(Ok(fmt::format("eval same.pb --json {}", flags))); }
};

TEST_F(Measuring, CountsClassesAndTheirConfusions) {
  const Json report = Evaluated("--each rows.jsonl --truth label --labels labels.txt");
  EXPECT_EQ(report["accuracy"], 0.8);
  EXPECT_EQ(report["confusion"].dump(), "[[1,0,0],[1,1,0],[0,0,2]]");
  EXPECT_EQ(report["classes"][0]["precision"], 0.5);
  EXPECT_EQ(report["classes"][1]["label"], "bee");
  EXPECT_EQ(report["classes"][1]["recall"], 0.5);
  EXPECT_EQ(Evaluated("--each rows.jsonl --truth label --labels labels.txt --batch-size 2"), report);
}

TEST_F(Measuring, CountsTheBestFive) {
  PutScaling("same.pb", std::vector<float>(7, 1));
  Put("rows.jsonl", "[6,5,4,3,2,1,0]\n[6,5,4,3,2,1,0]\n[6,5,4,3,2,1,0]\n[6,5,4,3,2,1,0]\n");
  Put("truth.txt", "0\n4\n5\n6\n");
  const Json report = Evaluated("--each rows.jsonl --truth truth.txt");
  EXPECT_EQ(report["accuracy"], 0.25);
  EXPECT_EQ(report["top5_accuracy"], 0.5);
}

TEST_F(Measuring, TakesTheTruthInAnyForm) {
  for (const auto& [name, content] : {std::pair("numbers.txt", "0\n1\n1\n2\n2\n"),
                                      {"names.txt",
                                       "\xef\xbb\xbf"
                                       "ant\r\nbee\r\nbee\r\n<cat>\r\n<cat>\r\n"},
                                      {"keyed.csv", "label,id\n<cat>,e\n<cat>,d\nbee,c\nbee,b\nant,a\n"},
                                      {"one_hot.jsonl", "[1,0,0]\n[0,1,0]\n[0,1,0]\n[0,0,1]\n[0,0,1]\n"}}) {
    Put(name, content);
    EXPECT_EQ(Evaluated(fmt::format("--each rows.jsonl --labels labels.txt --truth {}", name))["accuracy"], 0.8)
        << name;
  }
  for (const auto& [name, scores] :
       {std::pair("ant/1", "[1,0,0]"), {"bee/1", "[0,1,0]"}, {"cat/1", "[0,0,1]"}, {"cat/young/2", "[1,0,0]"}}) {
    std::filesystem::create_directories(std::filesystem::path(Path("zoo/") + name).parent_path());
    Put(fmt::format("zoo/{}.json", name), scores);
  }
  EXPECT_EQ(Evaluated("--each zoo --truth folders")["confusion"].dump(), "[[1,0,0],[0,1,0],[1,0,1]]");
}

TEST_F(Measuring, RefusesATruthThatDoesNotFit) {
  Put("long.txt", "0\n1\n1\n2\n2\n0\n");
  EXPECT_THAT(Refused("eval same.pb --each rows.jsonl --truth long.txt"), HasSubstr("6 rows for 5 items"));
  EXPECT_THAT(Refused("eval same.pb --each rows.jsonl --truth lable", 2), HasSubstr("lable is no file"));
  Put("two.txt", "ant\nbee\n");
  EXPECT_THAT(Refused("eval same.pb --each rows.jsonl --truth label --labels two.txt", 2), HasSubstr("3 classes"));
}

TEST_F(Measuring, IsAGateOnAccuracyAndOnFailures) {
  Ok("eval same.pb --each rows.jsonl --truth label --min-accuracy 0.8");
  EXPECT_THAT(Refused("eval same.pb --each rows.jsonl --truth label --min-accuracy 0.81", 1), HasSubstr("below"));
  Put("rows.jsonl", Get("rows.jsonl") + R"({"id": "f", "x": [1], "label": 0})");
  const Outcome outcome = Call("eval same.pb --each rows.jsonl --truth label --min-accuracy 0.5 --json");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(ParseJson(outcome.out)["failed"], 1);
  EXPECT_EQ(ParseJson(outcome.out)["accuracy"], 0.8);
}

TEST_F(Measuring, DrawsLabelsAsText) {
  Ok("eval same.pb --each rows.jsonl --truth label --labels labels.txt --svg matrix.svg");
  EXPECT_THAT(Get("matrix.svg"),
              AllOf(HasSubstr("bee as ant: 1"), HasSubstr("&#60;cat&#62;"), Not(HasSubstr("<cat>"))));
}

TEST_F(Measuring, GivesARegressionsErrors) {
  PutScaling("same.pb", {2});
  Put("rows.csv", "x,price\n[1],2.5\n[2],4\n[3],4.5\n");
  const Json report = Evaluated("--each rows.csv --truth price");
  EXPECT_EQ(report["task"], "regression");
  EXPECT_DOUBLE_EQ(report["mean_absolute_error"].get<double>(), 2.0 / 3);
  EXPECT_DOUBLE_EQ(report["root_mean_squared_error"].get<double>(), std::sqrt(2.5 / 3));
  EXPECT_DOUBLE_EQ(report["mean_error"].get<double>(), 1.0 / 3);
  EXPECT_EQ(report["largest_error"], 1.5);
}

TEST_F(Measuring, ComparesTwoModelsItemByItem) {
  EXPECT_EQ(Ok("diff same.pb same.pb --each rows.jsonl"), "no difference in 5 items");
  PutScaling("other.pb", {1, 1.5, 1});
  const Outcome outcome = Call("diff same.pb other.pb --each rows.jsonl --json");
  EXPECT_EQ(outcome.status, 1);
  const Json report = ParseJson(outcome.out);
  EXPECT_EQ(report["differing"], 4);
  EXPECT_EQ(report["agreement"], 0.8);
  EXPECT_EQ(report["outputs"][0]["absolute"], 3.5);
  EXPECT_EQ(report["worst_items"][0]["id"], "c");
  EXPECT_EQ(report["worst_items"][1]["classes"].dump(), "[0,1]");
  Ok("diff same.pb other.pb --each rows.jsonl --atol 4");
  Ok("diff same.pb other.pb --each rows.jsonl --min-agreement 0.8");
  Refused("diff same.pb other.pb --each rows.jsonl --min-agreement 0.9", 1);
}

}  // namespace
}  // namespace tensorctl
