// What a loop leaves on the device while the host steers it.
#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

class GpuLoops : public OnDevice {
 protected:
  static constexpr int64_t kBatch = 3;
  static constexpr int64_t kWidth = 16;
  static constexpr int64_t kStateBytes = kBatch * kWidth * sizeof(float);

  struct Recurrence {
    std::string list;  // Of the state at each step.
    std::string last;
  };

  std::string Dense(const std::string& x) { return Op("MatMul", {x, Enter(Weights({kWidth, kWidth}, -0.3F, 0.3F))}); }
  std::string Weights(const Shape& shape, float low, float high) { return Const(random_.Floats(shape, low, high)); }
  std::string Enter(const std::string& value, bool is_constant = true) {
    return Op("Enter", {value}, {{"frame_name", fmt::format("loop{}", loops_)}, {"is_constant", is_constant}});
  }
  std::string Stack(const std::string& list) {
    return Op("TensorListStack", {list, Vector({kBatch, kWidth})}, floats_);
  }

  // Over a sequence of [steps, kBatch, kWidth]. `change` is given each new state.
  Recurrence Recur(const std::string& sequence, int steps,
                   const std::function<std::string(std::string)>& change = std::identity()) {
    ++loops_;
    const auto named = [&](const char* what) { return fmt::format("next_{}{}", what, loops_); };
    const std::string shape = Vector({kBatch, kWidth});
    const std::string step = Op("Merge", {Enter(Int(0), false), named("step")});
    const std::string state = Op("Merge", {Enter(Op("Fill", {shape, Const(0)}), false), named("state")});
    const std::string list =
        Op("Merge", {Enter(Op("TensorListReserve", {shape, Int(steps)}, floats_), false), named("list")});
    const std::string goes_on = Op("LoopCond", {Op("Less", {step, Enter(Int(steps))})});
    const std::string index = Op("Switch", {step, goes_on}) + ":1";
    const std::string states = Op("Switch", {state, goes_on});
    const std::string lists = Op("Switch", {list, goes_on});
    const std::string item =
        Op("TensorListGetItem", {Enter(Op("TensorListFromTensor", {sequence, shape})), index, Int(-1)}, floats_);
    const std::string next = change(Op("Tanh", {Op("AddV2", {Dense(states + ":1"), Dense(item)})}));
    Op("NextIteration", {Op("AddV2", {index, Int(1)})}, {}, named("step"));
    Op("NextIteration", {next}, {}, named("state"));
    Op("NextIteration", {Op("TensorListSetItem", {lists + ":1", index, next}, floats_)}, {}, named("list"));
    return {Op("Exit", {lists}), Op("Exit", {states})};
  }

  // Two layers, of which the second also reads a fed tensor in every step.
  std::string Stacked(int steps) {
    const std::string context = Fed({kBatch, kWidth});
    const std::string first = Stack(Recur(Fed({steps, kBatch, kWidth}), steps).list);
    return Recur(first, steps, [&](const std::string& state) { return Op("Mul", {state, Enter(context)}); }).last;
  }

  const AttrMap floats_ = {{"element_dtype", DType::kFloat32}};
  int loops_ = 0;
};

TEST_P(GpuLoops, StackedRecurrencesAgreeWithTheCpu) {
  const std::string result = Stacked(7);
  for (const bool rewrites : {true, false}) Compare({result}, {.rewrite = rewrites});
  tolerance_ = 5e-3F;
  Compare({result}, {.precision = "fp16"});
}

TEST_P(GpuLoops, TheHostCanReadWhateverIsLeftThere) {
  const Recurrence loop = Recur(Op("Tanh", {Fed({5, kBatch, kWidth})}), 5);
  const std::string shape = Vector({kBatch, kWidth});
  const std::string mixed = Op("TensorListSetItem", {loop.list, Int(2), Fed({kBatch, kWidth})}, floats_);
  Compare({loop.last, Op("Cumsum", {loop.last, Int(1)}), Stack(loop.list), Stack(mixed),
           Op("TensorListGather", {loop.list, Vector({4, 0}), shape}, floats_),
           Op("TensorListPopBack", {loop.list, shape}, floats_) + ":1",
           Op("Bitcast", {Op("Sign", {Op("Abs", {loop.last})})}, {{"type", DType::kInt32}})});
}

TEST_P(GpuLoops, AStepMayHaveWorkForTheCpu) {
  Compare({Recur(Fed({4, kBatch, kWidth}), 4, [&](const std::string& state) {
             return Dense(Op("Cumsum", {state, Enter(Int(1))}));
           }).last});
}

TENSORCTL_ON_EVERY_GPU(GpuLoops);

using GpuLoopTraffic = GpuLoops;

TEST_P(GpuLoopTraffic, OnlyTheFeedsAndTheResultCross) {
  constexpr int kSteps = 20;
  const std::string result = Stacked(kSteps);
  Session session(model, Options({result}));
  session.Run(FeedValues());
  const gpu::EmulatorCounts counts = CountsDuring([&] { session.Run(FeedValues()); });
  EXPECT_EQ(counts.bytes_to_device, (kSteps + 1 + 2) * kStateBytes);  // With the two first states.
  EXPECT_EQ(counts.bytes_to_host, kStateBytes);
  EXPECT_EQ(counts.bytes_allocated, 0);
}

TENSORCTL_ON_THE_EMULATOR(GpuLoopTraffic);

}  // namespace
}  // namespace tensorctl
