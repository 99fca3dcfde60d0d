// What happens when a library or the driver refuses a call, and which algorithm is used when none does.
#include <thread>

#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

class GpuRefusals : public OnDevice {
 protected:
  // Every kind of library call: with and without each part of an epilogue, transposed, batched and in groups.
  Names Products() {
    const std::string image = Fed({2, 6, 5, 4});
    const std::string rows = Fed({5, 6});
    const auto dense = [&] { return Op("MatMul", {rows, Weights({6, 8})}); };
    const auto with_residual = [&](const std::string& sums, const Shape& shape) {
      return Op("Relu", {Op("AddV2", {Op("BiasAdd", {sums, Weights({shape[-1]})}), Fed(shape)})});
    };
    return {dense(),
            BiasAndRelu(dense(), 8),
            Gelu(dense()),
            with_residual(dense(), {5, 8}),
            Op("BatchMatMulV2", {Fed({3, 4, 5}), Fed({3, 2, 4})}, {{"adj_x", true}, {"adj_y", true}}),
            Op("BatchMatMulV2", {Fed({3, 5, 4}), Fed({3, 4, 2})}),
            Conv(image, {3, 2, 2, 6}, 2),
            BiasAndRelu(Conv(image, {3, 3, 4, 6}), 6),
            with_residual(Conv(image, {3, 3, 4, 2}), {2, 6, 5, 2}),
            Op("Conv2DBackpropInput", {Vector({2, 12, 10, 3}), Weights({3, 3, 3, 4}), image},
               {{"strides", Ints({1, 2, 2, 1})}, {"padding", Text("SAME")}})};
  }

  std::string Layer() { return BiasAndRelu(Op("MatMul", {Fed({4, 8}), Weights({8, 8})}), 8); }

  gpu::EmulatorCounts CountsOfRuns(Session& session, int runs) {
    return CountsDuring([&] {
      for (int run = 0; run < runs; ++run) session.Run(FeedValues());
    });
  }
};

TEST_P(GpuRefusals, NoneChangesAResult) {
  const Names results = Products();
  for (const char* calls : {"", "search", "fused", "best", "fused,best", "plain", "fused,plain", "recorded", "capture",
                            "instantiate", "replay"}) {
    SCOPED_TRACE(calls);
    gpu::SetEmulatorRefusals(calls);
    tolerance_ = 2e-5F;
    CompareAllOnDevice(results);
    Compare(results, {.times_algorithms_after = 0});
    tolerance_ = 5e-3F;
    Compare(results, {.precision = "fp16"});
  }
}

TEST_P(GpuRefusals, EachGivesWayToTheNextBest) {
  const std::string result = Layer();
  const auto own_kernels = [&](const char* calls) {
    gpu::SetEmulatorRefusals(calls);
    const gpu::EmulatorCounts counts = CountsOfRun({result});
    return std::pair(LaunchesOf<gpu::PlainGemm>(counts), LaunchesOf<gpu::Finish<4>>(counts));
  };
  EXPECT_THAT(own_kernels(""), testing::Pair(0, 0));
  EXPECT_THAT(own_kernels("fused"), testing::Pair(0, 1));
  EXPECT_THAT(own_kernels("fused,best"), testing::Pair(0, 1));
  EXPECT_THAT(own_kernels("fused,plain"), testing::Pair(1, 1));
  EXPECT_THAT(own_kernels("search"), testing::Pair(1, 1));
}

TEST_P(GpuRefusals, OneThatComesLateIsSurvivedToo) {
  const std::string result = Layer();
  const Tensor want = Fetch(feeds_, {result})[0];
  for (const int good_runs : {1, 2}) {
    gpu::SetEmulatorRefusals("");
    Session session(model, Options({result}));
    CountsOfRuns(session, good_runs);
    gpu::SetEmulatorRefusals("fused,plain,replay");
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(Close(session.Run(FeedValues())[0], want));
  }
}

TEST_P(GpuRefusals, AFailedRecordingCostsNoAlgorithmAndIsNotTriedAgain) {
  const std::string result = Layer();
  gpu::SetEmulatorRefusals("recorded");
  Session session(model, Options({result}));
  CountsOfRuns(session, 2);
  gpu::SetEmulatorRefusals("");
  const gpu::EmulatorCounts counts = CountsOfRuns(session, 3);
  EXPECT_EQ(counts.launches, 3);
  EXPECT_EQ(counts.replays, 0);
}

// The emulator does not record a call that is a stream's first, nor replay on another stream.
TEST_P(GpuRefusals, ARunIsRecordedOnTheStreamThatWarmedUp) {
  const std::string result = Layer();
  Session session(model, Options({result}));
  CountsOfRuns(session, 1);
  for (int run = 0; run < 2; ++run) {
    const std::shared_ptr<gpu::Stream> taken = gpu::Emulator().BorrowStream();
    EXPECT_EQ(CountsOfRuns(session, 1).replays, 1);
  }
}

TEST_P(GpuRefusals, GeluIsTheLibrarysWhereThePrecisionRounds) {
  const std::string result = Gelu(Op("BiasAdd", {Op("MatMul", {Fed({4, 8}), Weights({8, 8})}), Weights({8})}));
  EXPECT_EQ(CountsOfRun({result}, "tf32").launches, 1);
  EXPECT_EQ(CountsOfRun({result}).launches, 2);
}

TEST_P(GpuRefusals, AlgorithmsAreTimedOnceAndOnlyIfAsked) {
  const std::string result = Op("MatMul", {Fed({4, 8}), Weights({8, 8})});
  SessionOptions options = Options({result});
  Session untimed(model, options);
  EXPECT_EQ(CountsOfRuns(untimed, 5).timings, 0);
  options.times_algorithms_after = 0;
  Session timed(model, options);
  EXPECT_EQ(CountsOfRuns(timed, 1).timings, 0);
  EXPECT_EQ(CountsOfRuns(timed, 1).timings, 2);
  const gpu::EmulatorCounts later = CountsOfRuns(timed, 2);
  EXPECT_EQ(later.timings + later.launches, 0);
  EXPECT_LT(later.library_time, CountsOfRuns(untimed, 2).library_time);
}

TEST_P(GpuRefusals, ThreadsGoOnWhileOneTimes) {
  const std::string result = Layer();
  const Tensor want = Fetch(feeds_, {result})[0];
  SessionOptions options = Options({result});
  options.times_algorithms_after = 0;
  Session session(model, options);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int run = 0; run < 30; ++run) ASSERT_TRUE(Close(session.Run(FeedValues())[0], want));
    });
  }
}

TENSORCTL_ON_THE_EMULATOR(GpuRefusals);

}  // namespace
}  // namespace tensorctl
