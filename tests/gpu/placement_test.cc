// Where nodes run, what is copied, and how faults come back.
#include <thread>

#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;

class Placement : public OnDevice {
 protected:
  std::string Dense(const std::string& input, std::string name = "") {
    return Op("MatMul", {input, Weights({8, 8})}, {}, std::move(name));
  }
  std::string OnlyOnCpu(const std::string& input) { return Op("Cumsum", {input, Int(1)}); }

  std::string ErrorOf(Session& session, const std::vector<Tensor>& feeds) {
    try {
      session.Run(feeds);
    } catch (const Error& error) {
      return fmt::format("{}: {}", static_cast<int>(error.kind()), error.what());
    }
    return "";
  }

  const std::string x_ = Fed({4, 8});
};

TEST_P(Placement, AnOpWithoutAKernelSplitsTheGraphOnce) {
  const std::string first = Dense(x_);
  const std::string result = Op("ConcatV2", {Dense(OnlyOnCpu(first)), Dense(OnlyOnCpu(Dense(first))), first, Int(1)});
  EXPECT_EQ(Compare({result}), (Names{"@CopyIn", "@Dense", "@Dense", "@CopyOut", "cpu:Cumsum", "cpu:Cumsum", "@CopyIn",
                                      "@Dense", "@Dense", "ConcatV2", "@CopyOut"}));
}

TEST_P(Placement, LightWorkBetweenCpuOpsStaysThere) {
  const std::string result = OnlyOnCpu(Op("Tanh", {OnlyOnCpu(Dense(x_))}));
  EXPECT_EQ(Compare({result}),
            (Names{"@CopyIn", "@Dense", "@CopyOut", "cpu:Cumsum", "cpu:@Elementwise", "cpu:Cumsum"}));
}

TEST_P(Placement, AScopeCanBeKeptOnTheCpu) {
  const std::string result = Dense(Dense(Dense(x_, "body/a"), "head/b"), "header");
  EXPECT_EQ(Compare({result}, {.cpu_scopes = {"head"}}),
            (Names{"@CopyIn", "@Dense", "@CopyOut", "cpu:@Dense", "@CopyIn", "@Dense", "@CopyOut"}));
}

TEST_P(Placement, TheGraphAsWrittenRunsThereToo) {
  EXPECT_EQ(Compare({Op("Relu", {Dense(x_)})}, {.rewrite = false}),
            (Names{"@CopyIn", "MatMul", "@Elementwise", "@CopyOut"}));
}

TEST_P(Placement, OnlyTheBranchThatIsTakenRuns) {
  const std::string predicate = Fed(Tensor::Scalar(true));
  const std::string fork = Op("Switch", {Dense(x_), predicate});
  const std::string merged = Op("Merge", {Op("Softmax", {Dense(fork + ":0")}), Dense(Dense(fork + ":1"))});
  const std::string result = Dense(Op("AddV2", {merged, x_}));
  EXPECT_THAT(Compare({result}), testing::Not(testing::Contains("Softmax")));
  feeds_[predicate] = Tensor::Scalar(false);
  EXPECT_THAT(Compare({result}), testing::Contains("Softmax"));
}

TEST_P(Placement, ShapesThatDependOnDataArePlannedWhenTheyAreKnown) {
  const std::string rows = Op("Where", {Op("Greater", {Op("Sum", {Fed({40, 3}), Int(1)}), Const(0)})});
  const std::string chosen = Op("GatherV2", {Fed({40, 8}), Op("Reshape", {rows, Vector({-1})}), Int(0)});
  const Names steps = Compare({Dense(Op("Reshape", {Dense(chosen), Op("Shape", {chosen})}))});
  EXPECT_THAT(Names(steps.end() - 5, steps.end()),
              testing::ElementsAre("@CopyIn", "GatherV2", "@Dense", "@Dense", "@CopyOut"));
}

TEST_P(Placement, ABadIndexIsTheCpusErrorAndLeavesNoTrace) {
  const std::string indices = Fed(Tensor::Vector<int32_t>({3, 0}));
  const std::string result = Dense(Op("GatherV2", {Dense(x_), indices, Int(0)}));
  SessionOptions options = Options({result});
  Session session(model, options);
  options.device = "cpu";
  Session reference(model, options);
  for (const int32_t bad : {4, -1, INT32_MAX}) {
    const std::vector<Tensor> feeds = {feeds_[x_], Tensor::Vector<int32_t>({1, bad})};
    EXPECT_THAT(ErrorOf(session, feeds), testing::AllOf(HasSubstr("is not in [0, 4)"), ErrorOf(reference, feeds)));
    EXPECT_TRUE(Close(session.Run(FeedValues())[0], reference.Run(FeedValues())[0]));
  }
}

TEST_P(Placement, RunningOutOfMemorySaysHowMuchWasNeeded) {
  const std::string large = Op("Tile", {x_, Vector({1 << 12, 1 << 13})});
  Names parts;
  for (int i = 0; i < 250; ++i) parts.push_back(Op("AddV2", {large, Const(static_cast<float>(i))}));
  // Each part is read again after all have been made.
  std::string total = Const(0);
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::string& part : parts) total = Op("Max", {Op("Mul", {total, part}), Vector({0, 1})});
  }
  Session session(model, Options({total}));
  EXPECT_THAT(ErrorOf(session, FeedValues()),
              testing::ContainsRegex("^3: out of memory on .*: 1[.0-9]* TB more is needed"));
}

TEST_P(Placement, ThreadsShareASession) {
  const std::string first = Dense(x_);
  const std::string result = Op("AddV2", {Dense(OnlyOnCpu(first)), first});
  Session session(model, Options({result}));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    const Tensor feed = random_.Floats({4, 8});
    threads.emplace_back([&session, feed, want = Fetch({{x_, feed}}, {result})[0]] {
      for (int run = 0; run < 30; ++run) ASSERT_TRUE(Close(session.Run({&feed, 1})[0], want));
    });
  }
}

TEST_P(Placement, WarnsIfNothingRanThere) {
  for (const bool suits : {true, false}) {
    SessionOptions options = Options({suits ? Op("Tanh", {x_}) : OnlyOnCpu(x_)});
    int warnings = 0;
    options.warn = [&](const Finding& finding) { warnings += finding.code == "device-unused" ? 1 : 0; };
    Session session(model, options);
    for (int run = 0; run < 2; ++run) session.Run(FeedValues());
    EXPECT_EQ(warnings, suits ? 0 : 1);
  }
}

TENSORCTL_ON_EVERY_GPU(Placement);

class Traffic : public Placement {
 protected:
  // Bytes up and down, launches and replays.
  std::tuple<int64_t, int64_t, int64_t, int64_t> CountsOf(Session& session, int64_t rows) {
    const Tensor feed = random_.Floats({rows, 8});
    const gpu::EmulatorCounts counts = CountsDuring([&] { session.Run({&feed, 1}); });
    return {counts.bytes_to_device, counts.bytes_to_host, counts.launches, counts.replays};
  }

  static constexpr int64_t kRow = 8 * sizeof(float);
};

TEST_P(Traffic, WeightsGoOnceAndLaterRunsAreReplayed) {
  Session session(model, Options({Dense(Dense(x_))}));
  EXPECT_THAT(CountsOf(session, 4), testing::FieldsAre((16 + 4) * kRow, 4 * kRow, 2, 0));
  EXPECT_THAT(CountsOf(session, 4), testing::FieldsAre(4 * kRow, 4 * kRow, 2, 1));
  EXPECT_THAT(CountsOf(session, 4), testing::FieldsAre(4 * kRow, 4 * kRow, 0, 1));
  EXPECT_THAT(CountsOf(session, 5), testing::FieldsAre(5 * kRow, 5 * kRow, 2, 0));
}

TEST_P(Traffic, ATensorThatSkipsACpuOpStaysOnTheDevice) {
  const std::string skipping = Dense(x_);
  Session session(model, Options({Op("AddV2", {Dense(OnlyOnCpu(Dense(skipping))), skipping})}));
  for (int run = 0; run < 2; ++run) CountsOf(session, 4);  // In the first, the arena still grows.
  EXPECT_THAT(CountsOf(session, 4), testing::FieldsAre(8 * kRow, 8 * kRow, testing::_, 2));
}

TENSORCTL_ON_THE_EMULATOR(Traffic);

}  // namespace
}  // namespace tensorctl
