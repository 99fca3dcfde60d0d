// No test here depends on how long a run takes: the baselines are a femtosecond or a day.
#include <sched.h>

#include "lib/bench/baseline.h"
#include "lib/bench/profile.h"
#include "lib/codecs/json.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class Bench : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    TestGraph graph;
    const auto square = graph.Op("Square", {graph.Input("x", DType::kFloat32, {-1})}, {}, "net/first/square");
    graph.Op("Neg", {square}, {}, "net/y");
    PutModel("model.pb", graph.model);
  }

  Json Report(std::string_view flags) const { return ParseJson(Ok(fmt::format("bench model.pb --json {}", flags))); }

  void PutBaseline(double low, double median, double high) const {
    Json report = Report("--runs 1 --threads 1");
    report["latency_ms"] = {{"median_low", low}, {"median", median}, {"median_high", high}};
    Put("old.json", report.dump());
  }

  Outcome Gate(std::string_view flags = "--threads 1 --max-regression 10%") const {
    return Call(fmt::format("bench model.pb --runs 1 --baseline old.json {}", flags));
  }
};

TEST_F(Bench, MakesItsOwnFeeds) {
  const Json report = Report("--shape x=5 --runs 7");
  EXPECT_EQ(report["inputs"].dump(), R"({"x":[5]})");
  EXPECT_EQ(report["runs"], 7);
  EXPECT_DOUBLE_EQ(report["items_per_s"], 5e3 / report["latency_ms"]["mean"].get<double>());
  EXPECT_THAT(Ok("bench model.pb --runs 2"), HasSubstr("x:0  float32 [1]"));
  TestGraph open;
  open.Op("Neg", {open.Input("a", DType::kInt32)});
  PutModel("open.pb", open.model);
  EXPECT_THAT(Refused("bench open.pb"), HasSubstr("--shape a:0="));
}

TEST_F(Bench, CountsAnInputInThePeakMemory) {
  EXPECT_GT(Report("--shape x=10000000 --runs 1")["peak_memory_bytes"].get<double>(),
            Report("--runs 1")["peak_memory_bytes"].get<double>() + 39e6);
}

TEST_F(Bench, ProfilesTheGraphAsWrittenWithNoOptimize) {
  EXPECT_EQ(Report("--runs 1 --profile")["profile"].size(), 1);
  const Json report = Report("--runs 1 --profile --no-optimize");
  EXPECT_EQ(report["ops"].size(), 2);
  EXPECT_EQ(report["profile"][0]["device"], "cpu");
  EXPECT_EQ(report["scopes"][1]["scope"], "net/first");
  EXPECT_THAT(Ok("bench model.pb --runs 1 --profile --no-optimize"),
              AllOf(HasSubstr("Neg  (1 node)"), HasSubstr("  net\n"), HasSubstr("    first\n"),
                    HasSubstr("Square  net/first/square  [1] on cpu")));
  EXPECT_EQ(Ok("run model.pb --feed '[3]' --no-optimize --simd plain"), R"({"net/y:0": [-9.0]})");
}

TEST_F(Bench, WritesATrace) {
  EXPECT_FALSE(Report("--runs 1 --no-optimize --trace trace.json").contains("profile"));
  const Json events = ParseJson(Get("trace.json"))["traceEvents"];
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[1]["name"], "net/first/square");
  EXPECT_EQ(events[2]["ts"], events[1]["dur"]);
}

TEST_F(Bench, HoldsTheKernelsToATarget) {
  EXPECT_EQ(Report("--runs 1 --simd plain")["simd"], "plain");
  EXPECT_THAT(Refused("bench model.pb --simd sse2", 2), HasSubstr("avx2"));
}

TEST_F(Bench, UsesOnlyTheCoresThatItMayRunOn) {
  const Outcome pinned = Call("bench model.pb --runs 1 --json", fmt::format("taskset -c {}", sched_getcpu()));
  EXPECT_EQ(ParseJson(pinned.out)["threads"], 1);
}

TEST_F(Bench, FailsOnlyOnARegressionThatNoiseCannotExplain) {
  constexpr double kInstant = 1e-12;
  constexpr double kDay = 864e5;
  PutBaseline(kDay, kDay, kDay);
  EXPECT_THAT(Gate(), FieldsAre(0, HasSubstr("now -100.0%"), ""));
  EXPECT_THAT(Gate("--threads 2").err, HasSubstr("threads was 1 and is 2"));
  PutBaseline(kInstant, kInstant, kDay);
  EXPECT_THAT(Gate(), FieldsAre(0, testing::_, HasSubstr("noise could explain")));
  PutBaseline(kInstant, kInstant, kInstant);
  EXPECT_THAT(Gate(), FieldsAre(1, testing::_, HasSubstr("where 10% is allowed")));
  EXPECT_EQ(Gate("").status, 0);
}

TEST_F(Bench, RefusesABadBaseline) {
  EXPECT_THAT(Refused("bench model.pb --max-regression 10%", 2), HasSubstr("needs a --baseline"));
  EXPECT_THAT(Gate("--max-regression 0.1"), FieldsAre(2, "", HasSubstr("such as 10%")));
  Put("old.json", "[]");
  EXPECT_THAT(Gate(), FieldsAre(3, "", HasSubstr("old.json: it has no \"tensorctl_bench\"")));
  Put("old.json", R"({"tensorctl_bench": 2})");
  EXPECT_THAT(Gate(), FieldsAre(4, "", HasSubstr("version 2")));
  Put("old.json", R"({"tensorctl_bench": 1, "latency_ms": [1]})");
  EXPECT_THAT(Gate(), FieldsAre(3, "", HasSubstr("latency_ms.median must be a positive number")));
  PutBaseline(1, 5, 2);
  EXPECT_THAT(Gate(), FieldsAre(3, "", HasSubstr("must lie between")));
}

TEST(Latency, UsesNearestRanks) {
  const Latency latency = Summarize({10, 9, 8, 7, 6, 5, 4, 3, 2, 1});
  EXPECT_THAT((std::array{latency.min, latency.median, latency.p90, latency.p99, latency.mean}),
              ElementsAre(1, 5, 9, 10, 5.5));
}

TEST(Latency, WidensItsBoundsForSlowSpellsButNotForStrayRuns) {
  std::vector<double> strays(100, 1);
  std::vector<double> spell(100, 1);
  for (int i = 0; i < 25; ++i) strays[4 * i] = spell[40 + i] = 3;
  EXPECT_EQ(Summarize(strays).median_high, 1);
  EXPECT_EQ(Summarize(spell).median_high, 3);
  EXPECT_EQ(Summarize(spell).median_low, 1);
}

TEST(Judge, AllowsTheLimitOnTopOfTheNoise) {
  const Latency before{.median = 100, .median_low = 95, .median_high = 105};
  EXPECT_EQ(Judge(before, {.median = 109, .median_low = 109}, 0.1), Verdict::kWithinLimit);
  EXPECT_EQ(Judge(before, {.median = 120, .median_low = 115}, 0.1), Verdict::kTooNoisyToTell);
  EXPECT_EQ(Judge(before, {.median = 120, .median_low = 116}, 0.1), Verdict::kRegressed);
}

TEST(Profile, AddsUpByOpAndScopeAndGivesEachDeviceATrack) {
  const StepProfile steps[] = {{"a/b/x", "Neg", "cpu", {}, 0, 1},
                               {"c/y", "MatMul", "cuda:0", {}, 8, 4},
                               {"a/d/z", "Neg", "cpu", {}, 0, 2},
                               {"top", "MatMul", "cpu", {}, 2, 0.5}};
  EXPECT_THAT(GroupByOp(steps), ElementsAre(FieldsAre("MatMul", 0, 2, 4.5, 10), FieldsAre("Neg", 0, 2, 3, 0)));
  EXPECT_THAT(GroupByScope(steps), ElementsAre(FieldsAre("c", 0, 1, 4, 8), FieldsAre("a", 0, 2, 3, 0),
                                               FieldsAre("a/d", 1, 1, 2, 0), FieldsAre("a/b", 1, 1, 1, 0)));
  const Json events = ParseJson(TraceJson(steps))["traceEvents"];
  EXPECT_EQ(events[2]["args"]["name"], "cuda:0");
  EXPECT_EQ(events[3]["tid"], events[2]["tid"]);
  EXPECT_EQ(events[4]["tid"], events[0]["tid"]);
  EXPECT_EQ(events[4]["ts"], 5e6);
}

}  // namespace
}  // namespace tensorctl
