// What can be checked of CUDA itself without a card: the libraries' own view of our descriptions, and the messages.
#include <dlfcn.h>

#include <filesystem>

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
  for (int bits = 0; bits < 12; ++bits) {
    const gpu::Fusion fusion{(bits & 1) != 0, (bits & 2) != 0,
                             bits < 4   ? FloatFunction::kIdentity
                             : bits < 8 ? FloatFunction::kRelu
                                        : FloatFunction::kGeluTanh};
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

TEST_F(GpuCommands, AMissingPartOfCudnnIsNamed) {
  const std::vector<cuda::Component> components = cuda::Survey().components;
  const auto cudnn = std::ranges::find(components, "cuDNN", &cuda::Component::name);
  if (cudnn == components.end() || !cudnn->problem.empty()) GTEST_SKIP() << "there is no cuDNN to take apart";
  Dl_info library = {};
  ASSERT_NE(dladdr(dlsym(dlopen("libcudnn.so.9", RTLD_LAZY), "cudnnGetVersion"), &library), 0);
  std::filesystem::copy_file(library.dli_fname, Path("libcudnn.so.9"));
  // Empty files hide the installed one, under each name that cuDNN tries.
  for (std::string name = "libcudnn_graph.so." + cudnn->version; name != "libcudnn_graph"; name.erase(name.rfind('.')))
    Put(name, "");
  const std::string before = "LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH";
  const Outcome listing = Call("devices", before);
  EXPECT_EQ(listing.status, 0);
  EXPECT_THAT(listing.out, HasSubstr("libcudnn_graph.so.9"));
  const Outcome run = Call("run m.json --feed x=[[1,1]] --device cuda", before);
  EXPECT_EQ(run.status, 4);
  EXPECT_THAT(run.err, HasSubstr(MissingCard().empty() ? "libcudnn_graph.so.9" : MissingCard()));
}

TEST_F(GpuCommands, AFallbackThatCostsSpeedIsReported) {
  const std::string run = "run m.json --feed x=[[1,1]] --device emulated";
  const Outcome plain = Call(run, "TENSORCTL_EMULATOR_REFUSES=search");
  EXPECT_EQ(plain.out, Ok(run) + '\n');
  EXPECT_THAT(plain.err, testing::AllOf(HasSubstr("head/MatMul runs on a slow kernel"), HasSubstr("search")));
  EXPECT_EQ(Call(run, "TENSORCTL_EMULATOR_REFUSES=best").err, "");
  const Outcome direct = Call("bench m.json --runs 3 --device emulated", "TENSORCTL_EMULATOR_REFUSES=capture");
  EXPECT_EQ(direct.status, 0);
  EXPECT_THAT(direct.err, HasSubstr("one by one"));
}

TEST_F(GpuCommands, TheEmulatorFitsUnderALimitOnAddresses) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer does not";
#endif
  EXPECT_EQ(Call("run m.json --feed x=[[1,1]] --device emulated", "ulimit -v 2000000;").status, 0);
}

TEST_F(GpuCommands, AnOverflowOfFloat16IsReported) {
  const std::string run = "run m.json --device emulated --precision fp16 --feed x=";
  EXPECT_THAT(Call(run + "[[30000,30000]]").err, HasSubstr("head/MatMul (MatMul) is not finite in float16"));
  EXPECT_EQ(Call(run + "[[30000,10000]]").err, "");
}

TEST_F(GpuCommands, NoReluHidesANanFromACheck) {
  const auto graph = [](std::string_view last) {
    return fmt::format(R"({{"tensorctl_graph": 1, "outputs": {{"y": "y"}}, "nodes": [
      {{"id": "x", "op": "placeholder", "dtype": "float32", "shape": [1, 2]}},
      {{"id": "sums", "op": "MatMul", "inputs": ["x", [[1e30, 1], [1e30, 1]]]}},
      {{"id": "relu", "op": "Relu", "inputs": ["sums"]}}, {{"id": "y", "inputs": ["relu"], {}}}]}})",
                       last);
  };
  Put("nan.json", R"([["NaN", 1]])");
  Put("plain.json", graph(R"("op": "Identity")"));
  Put("checked.json", graph(R"("op": "CheckNumerics", "attrs": {"message": "after the ReLU"})"));
  for (const std::string device : {"emulated", "cuda"}) {
    if (device == "cuda" && !MissingCard().empty()) continue;
    const std::string flags = " --device " + device + " --feed x=";
    EXPECT_THAT(Refused("run plain.json --check-numerics" + flags + "nan.json", 1),
                HasSubstr("(MatMul): it is given a NaN"));
    EXPECT_THAT(Refused("run plain.json --check-numerics" + flags + "[[1e30,1]]", 1),
                HasSubstr("(MatMul): it makes an infinity"));
    EXPECT_EQ(Ok("run plain.json --check-numerics" + flags + "[[0,-1]]"), R"({"y": [[0.0, 0.0]]})");
    EXPECT_THAT(Refused("run checked.json" + flags + "nan.json"), HasSubstr("after the ReLU"));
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
