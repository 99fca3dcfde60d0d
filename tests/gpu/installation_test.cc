// What can be checked of CUDA itself without a card: the libraries' own view of our descriptions, and the messages.
#include "kernels/cuda/cuda.h"
#include "tests/cli/program.h"
#include "tests/gpu/on_device.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;

class CudaLibraries : public testing::Test {
 protected:
  void SetUp() override {
    for (const cuda::Component& component : cuda::Survey().components) {
      if (component.name != "driver" && component.name != "cards" && !component.problem.empty())
        GTEST_SKIP() << component.problem;
    }
  }
};

TEST_F(CudaLibraries, CudnnAgreesOnTheShapesOfResults) {
  RandomTensors random;
  for (int i = 0; i < 100; ++i) {
    gpu::Convolution convolution{{{.batch = 2, .channels = 6}, 4, random.Between(1, 2)}};
    for (WindowAxis& axis : std::span(convolution.shape.axes).subspan(i % 3)) {
      axis = {random.Between(7, 20), 0, random.Between(1, 4), random.Between(1, 3), random.Between(1, 2),
              random.Between(0, 3)};
      axis.output = (axis.input + 2 * axis.pad_before - (axis.taps - 1) * axis.dilation - 1) / axis.stride + 1;
    }
    EXPECT_NO_THROW(cuda::Vet(convolution));
    ++convolution.shape.axes[2].output;
    EXPECT_THROW(cuda::Vet(convolution), Error);
  }
}

// It checks each attribute's size and value.
TEST_F(CudaLibraries, CublasTakesEveryAttribute) {
  for (int bits = 0; bits < 8; ++bits) {
    const gpu::Fusion fusion{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
    EXPECT_NO_THROW(cuda::Vet(gpu::Gemm{1 + bits % 3, {5, 7, 5, 35, true}, {5, 3, 5, 15}, {7, 3, 7, 21}, fusion}));
  }
}

class GpuCommands : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    Put("m.json", R"({"tensorctl_graph": 1, "outputs": {"y": "y"}, "nodes": [
      {"id": "x", "op": "placeholder", "dtype": "float32", "shape": [1, 2]},
      {"op": "name_scope", "name": "head", "nodes": [{"id": "y", "op": "MatMul", "inputs": ["x", [[1], [2]]]}]}]})");
  }
};

TEST_F(GpuCommands, WhatIsMissingIsNamed) {
  EXPECT_THAT(Ok("devices --json"), HasSubstr(R"({"devices": [{"name": "cpu")"));
  EXPECT_THAT(Refused("run m.json --feed x=[[1,1]] --device cuda:999", 4),
              testing::ContainsRegex("driver|card|back end"));
  if (!MissingCard().empty()) {
    EXPECT_THAT(Refused("run m.json --feed x=[[1,1]] --device cuda", 4), HasSubstr(MissingCard()));
    EXPECT_THAT(Ok("devices"), HasSubstr(MissingCard()));
  }
}

TEST_F(GpuCommands, TheProfileShowsWhereEachNodeRan) {
  const std::string bench = "bench m.json --runs 2 --profile --device emulated";
  EXPECT_THAT(Ok(bench), HasSubstr("head/MatMul  [1,1] on emulated"));
  EXPECT_THAT(Ok(bench + " --place head=cpu"), HasSubstr("head/MatMul  [1,1] on cpu"));
  EXPECT_THAT(Refused(bench + " --place tail=cpu"), HasSubstr("no node is in that scope"));
  EXPECT_THAT(Refused(bench + " --place head", 2), HasSubstr("SCOPE=cpu"));
  EXPECT_THAT(Refused(bench + " --precision int8", 2), HasSubstr("fp32, tf32 and fp16"));
  EXPECT_THAT(Refused("bench m.json --precision fp16", 2), HasSubstr("needs --device cuda"));
}

TEST_F(GpuCommands, OpsSaysWhichHaveKernels) {
  EXPECT_THAT(Ok("ops --gpu"),
              testing::AllOf(HasSubstr("\nConv2D\n"), HasSubstr("\nTanh\n"), testing::Not(HasSubstr("String"))));
}

}  // namespace
}  // namespace tensorctl
