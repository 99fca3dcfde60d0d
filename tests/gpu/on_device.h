// A fixture that runs a graph on a GPU, emulated or real, and holds it to the CPU's results.
#pragma once

#include <gmock/gmock.h>

#include "kernels/gpu/emulator.h"
#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {

// Why there is no card to test on, or "".
std::string MissingCard();

#define TENSORCTL_SKIP_WITHOUT_CARD() \
  if (!MissingCard().empty())         \
  GTEST_SKIP() << "Skipped " << testing::UnitTest::GetInstance()->current_test_info()->name() << ": " << MissingCard()

// What the emulator counts while `work` runs.
gpu::EmulatorCounts CountsDuring(FunctionRef<void()> work);

template <class Body>
int64_t LaunchesOf(const gpu::EmulatorCounts& counts) {
  return counts.kernels[gpu::Launch(Body{}).index()];
}

class OnDevice : public testing::TestWithParam<const char*>, protected TestGraph {
 protected:
  using Names = std::vector<std::string>;

  void SetUp() override;
  void TearDown() override { gpu::SetEmulatorRefusals(""); }

  std::string Fed(const Tensor& value);
  std::string Fed(Shape shape) { return Fed(random_.Floats(std::move(shape))); }
  std::string Weights(Shape shape, float low = -1) { return Const(random_.Floats(std::move(shape), low)); }
  std::string Vector(const std::vector<int64_t>& values);  // Of int32.
  std::string Cast(const std::string& input, DType dtype) { return Op("Cast", {input}, {{"DstT", dtype}}); }

  std::string Conv(const std::string& image, const Shape& filter, int64_t stride = 1) {
    return Op("Conv2D", {image, Weights(filter)},
              {{"strides", Ints({1, stride, stride, 1})}, {"padding", Text("SAME")}});
  }
  std::string BiasAndRelu(const std::string& sums, int64_t columns) {
    return Op("Relu", {Op("BiasAdd", {sums, Weights({columns})})});
  }
  std::string LayerNorm(const std::string& x, int64_t columns);
  std::string Gelu(const std::string& x);

  SessionOptions Options(std::vector<std::string> fetches) const;
  std::vector<Tensor> FeedValues() const;

  // Compares a first run, a recorded one, a replayed one and a profiled one, each with other float feeds, and
  // one in which each tensor has an allocation of its own. Returns the ops that ran, those on the CPU as "cpu:Op".
  std::vector<std::string> Compare(const std::vector<std::string>& fetches, SessionOptions options = {});
  // The same, and nothing may run on the CPU.
  void CompareAllOnDevice(const std::vector<std::string>& fetches);

  // Of the first run of a new session.
  gpu::EmulatorCounts CountsOfRun(const std::vector<std::string>& fetches, const char* precision = "fp32");

  RandomTensors random_;
  Feeds feeds_;
  float tolerance_ = 2e-5F;
};

#define TENSORCTL_ON_EVERY_GPU(Suite) \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::Values("emulated", "cuda"), [](const auto& info) { return info.param; })
#define TENSORCTL_ON_THE_EMULATOR(Suite) \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::Values("emulated"), [](const auto& info) { return info.param; })

}  // namespace tensorctl
