// What a stream of changing shapes costs, counted in plans and bytes.
#include <gmock/gmock.h>

#include <thread>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/scratch_pool.h"
#include "lib/base/cast.h"
#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

constexpr size_t kMiB = 1 << 20;

class Caches : public testing::Test, protected TestGraph {
 protected:
  Session Open(const std::string& output, const std::string& device = "cpu") {
    return {model, {.inputs = {"x"}, .outputs = {output}, .device = device}};
  }

  // Also checks that what the session has seen before makes no difference.
  void RunBesideFresh(Session& session, const std::string& output, const Shape& shape,
                      const std::string& device = "cpu") {
    const Tensor x = random_.Floats(shape);
    EXPECT_TRUE(Identical(session.Run({&x, 1})[0], Open(output, device).Run({&x, 1})[0])) << ListText(shape.dims());
  }

  void RunOn(Session& session, const Shape& shape) {
    const Tensor x = Tensor::Zeros(DType::kFloat32, shape);
    session.Run({&x, 1});
  }

  std::string Vector(const std::vector<int32_t>& values) { return Const(Tensor::Vector(values)); }
  std::string Weights(const Shape& shape) { return Const(random_.Floats(shape)); }
  std::string Dim(int axis) { return Op("Gather", {Op("Shape", {x_}), Int(axis)}); }

  // Has an intermediate tensor of 1 KiB for each of the input's rows.
  std::string WideMiddle(const std::string& input) {
    return Op("MatMul", {Op("MatMul", {input, Weights({2, 256})}), Weights({256, 2})});
  }

  std::string Enter(const std::string& value, bool is_constant = true) {
    return Op("Enter", {value}, {{"frame_name", Text("loop")}, {"is_constant", is_constant}});
  }

  // For x of [steps, batch, 4]: the state at each step, where `change` is given the state.
  std::string Recurrence(const std::function<std::string(std::string)>& change) {
    const AttrMap floats = {{"element_dtype", DType::kFloat32}};
    const std::string shape = Op("Pack", {Dim(1), Int(3)});
    const std::string step = Op("Merge", {Enter(Int(0), false), "next_step"});
    const std::string state = Op("Merge", {Enter(Op("Fill", {shape, Const(0)}), false), "next_state"});
    const std::string list = Op("Merge", {Enter(Op("TensorListReserve", {shape, Dim(0)}, floats), false), "next_list"});
    const std::string goes_on = Op("LoopCond", {Op("Less", {step, Enter(Dim(0))})});
    const std::string index = Op("Switch", {step, goes_on}) + ":1";
    const std::string routed = Op("Switch", {list, goes_on});
    const std::string item =
        Op("TensorListGetItem", {Enter(Op("TensorListFromTensor", {x_, Int(-1)})), index, Int(-1)}, floats);
    const std::string next =
        Op("AddV2", {change(Op("Switch", {state, goes_on}) + ":1"), Op("MatMul", {item, Enter(Weights({4, 3}))})});
    Op("NextIteration", {Op("AddV2", {index, Int(1)})}, {}, "next_step");
    Op("NextIteration", {next}, {}, "next_state");
    Op("NextIteration", {Op("TensorListSetItem", {routed + ":1", index, next}, floats)}, {}, "next_list");
    return Op("TensorListStack", {Op("Exit", {routed}), shape}, floats);
  }

  RandomTensors random_;
  const std::string x_ = Input("x");
};

TEST_F(Caches, PlansShareOneArenaWhichShrinks) {
  const std::string y = WideMiddle(x_);
  for (const std::string device : {"cpu", "emulated"}) {
    Session session = Open(y, device);
    for (const int64_t rows : {1000, 1010, 1005, 1000, 1020, 1000, 1010, 1000})
      RunBesideFresh(session, y, {rows, 2}, device);
    EXPECT_EQ(session.Statistics().plans_made, 4);
    EXPECT_GE(session.Statistics().arena_bytes, 1020 << 10);
    EXPECT_LT(session.Statistics().arena_bytes + session.Statistics().plan_bytes, 3 * kMiB / 2);
    for (int run = 0; run < 128; ++run) RunOn(session, {32, 2});
    EXPECT_LT(session.Statistics().arena_bytes, kMiB / 8);
    RunBesideFresh(session, y, {1000, 2}, device);
  }
}

TEST_F(Caches, DeferredPartsShareTheArenaAndTheCache) {
  const std::string rows = Op("GatherNd", {x_, Op("Where", {Op("Greater", {Op("Max", {x_, Int(1)}), Const(0)})})});
  const std::string y = WideMiddle(rows);
  Session session = Open(y, "emulated");
  for (int run = 0; run < 12; ++run) RunBesideFresh(session, y, {1000, 2}, "emulated");
  EXPECT_GT(session.Statistics().plans_made, 4);
  EXPECT_LT(session.Statistics().arena_bytes, 3 * kMiB / 2);
}

TEST_F(Caches, ThreadsWithMixedShapesGetTheirOwnResults) {
  const std::string y = WideMiddle(x_);
  std::vector<Tensor> feeds;
  std::vector<Tensor> expected;
  for (const int64_t rows : {40, 90, 60, 200}) {
    feeds.push_back(random_.Floats({rows, 2}));
    expected.push_back(Open(y).Run({&feeds.back(), 1})[0]);
  }
  Session session = Open(y);
  std::vector<std::jthread> threads(3);
  for (size_t first = 0; first < threads.size(); ++first) {
    threads[first] = std::jthread([&, first] {
      for (size_t i = first; i < 100; ++i) EXPECT_TRUE(Identical(session.Run({&feeds[i % 4], 1})[0], expected[i % 4]));
    });
  }
}

TEST_F(Caches, PlansWithConstantsOfTheirOwnAreEvictedWithTheirPackedWeights) {
  // Each length folds a matrix of about 1 MB.
  Session session = Open(Op("MatMul", {x_, Op("Fill", {Op("Pack", {Dim(1), Int(400)}), Const(1)})}));
  for (int64_t length = 550; length < 650; ++length) RunOn(session, {1, length});
  EXPECT_THAT(session.Statistics().plan_bytes, testing::AllOf(testing::Gt(16 * kMiB), testing::Lt(36 * kMiB)));
  EXPECT_THAT(session.Statistics().derived_constants, testing::AllOf(testing::Gt(0), testing::Lt(40)));
  RunOn(session, {1, 648});
  EXPECT_EQ(session.Statistics().plans_made, 100);
  RunOn(session, {1, 550});
  EXPECT_EQ(session.Statistics().plans_made, 101);
}

TEST_F(Caches, SharedWeightsDoNotCrowdOutPlans) {
  const std::string table = Const(Tensor::Zeros(DType::kFloat32, {40 << 10, 256}));
  Session session = Open(Op("Gather", {table, Op("Cast", {x_}, {{"DstT", DType::kInt32}})}));
  for (int64_t run = 0; run < 60; ++run) RunOn(session, {1 + run % 30});
  EXPECT_EQ(session.Statistics().plans_made, 30);
}

TEST_F(Caches, HalfWeightsAreWidenedAndPackedOnce) {
  const std::string image = Op("Cast", {x_}, {{"DstT", DType::kFloat16}});
  Session session = Open(Op("Conv2D", {image, Const(Cast(random_.Floats({1, 1, 32, 64}), DType::kFloat16))},
                            {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("VALID")}}));
  for (int64_t width = 1; width < 10; ++width) RunOn(session, {1, 1, width, 32});
  EXPECT_EQ(session.Statistics().derived_constants, 2);
}

TEST_F(Caches, HundredsOfLengthsStayPlannedAndShareALoop) {
  const std::string y = Recurrence([&](const std::string& state) { return Op("Tanh", {state}); });
  Session session = Open(y);
  for (const int64_t steps : {5, 9, 1, 30, 5}) RunBesideFresh(session, y, {steps, 2, 4});
  // The condition and the step: for the first length, and then for any.
  EXPECT_EQ(session.Statistics().bodies_compiled, 4);
  for (int64_t run = 0; run < 600; ++run) RunOn(session, {1 + run * 7 % 300, 2, 4});
  EXPECT_EQ(session.Statistics().plans_made, 300);
  EXPECT_EQ(session.Statistics().bodies_compiled, 4);
  for (const int64_t batch : {1, 3, 2}) {
    for (const int64_t steps : {5, 6, 7}) RunBesideFresh(session, y, {steps, batch, 4});
  }
}

TEST_F(Caches, ABodyThatDependsOnTheLengthIsCompiledForEach) {
  const std::string y = Recurrence([&](const std::string& state) {
    return Op("Sum",
              {Op("Tile", {Op("ExpandDims", {state, Int(0)}), Op("Pack", {Enter(Dim(0)), Int(1), Int(1)})}), Int(0)});
  });
  Session session = Open(y);
  for (int64_t steps = 2; steps < 10; ++steps) RunBesideFresh(session, y, {steps, 2, 4});
  const size_t before = session.Statistics().bodies_compiled;
  RunBesideFresh(session, y, {10, 2, 4});
  EXPECT_EQ(session.Statistics().bodies_compiled, before + 1);
}

TEST(ScratchPool, ThreadsTakeTurnsWithALargeBufferUntilItIsNotNeeded) {
  PagePool& pool = cpu::ScratchPool();
  const auto age = [&] {
    pool.Trim();
    pool.Trim();
  };
  age();
  for (int i = 0; i < 3; ++i) std::thread([] { cpu::Scratch(2 * kMiB).data()[0] = 1; }).join();
  EXPECT_EQ(pool.idle_bytes(), 8 * kMiB);
  age();
  EXPECT_EQ(pool.idle_bytes(), 0);
}

}  // namespace
}  // namespace tensorctl
