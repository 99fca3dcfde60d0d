// A process sizes its pool of threads once, so each count gets a process of its own.
#include "lib/codecs/numpy.h"
#include "tests/cli/program.h"
#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

class ThreadCounts : public ProgramTest, protected TestGraph {
 protected:
  std::string Weights(Shape shape) { return Const(random_.Floats(std::move(shape))); }
  std::string Vector(const std::vector<int32_t>& values) { return Const(Tensor::Vector(values)); }

  void ExpectTheSameBytes(std::string_view flags, const std::string& output) {
    PutModel("model.pb", model);
    std::string first;
    for (const int threads : {1, 2, 3, 7}) {
      const std::string path = fmt::format("{}-{}", threads, output);
      Ok(fmt::format("run model.pb {} --threads {} -o {}", flags, threads, path));
      if (first.empty()) first = Get(path);
      EXPECT_TRUE(Get(path) == first) << threads << " threads";
    }
  }

  RandomTensors random_;
  const std::string x_ = Input("x");
};

// Every op here is large enough to be split, and sums in float32, where another order gives other bits.
TEST_F(ThreadCounts, DoNotChangeLargeOps) {
  const AttrMap same = {{"strides", Ints({1, 1, 1, 1})}, {"padding", Text("SAME")}};
  const std::string y = Op("Relu", {Op("Conv2D", {x_, Weights({3, 3, 32, 32})}, same)});
  const std::string rows = Op("Reshape", {y, Vector({-1, 128})});
  Op("Conv2D", {y, Weights({1, 5, 32, 7})}, same);
  Op("DepthwiseConv2dNative", {y, Weights({3, 3, 32, 1})}, same);
  const std::string wide = Op("Conv2D", {Op("Neg", {y}), Weights({1, 1, 32, 96})}, same);
  Op("Mean", {Op("DepthwiseConv2dNative", {wide, Weights({5, 5, 96, 1})}, same), Vector({1, 2})});
  Op("AvgPool", {y}, {{"ksize", Ints({1, 3, 3, 1})}, {"strides", Ints({1, 2, 2, 1})}, {"padding", Text("SAME")}});
  Op("ResizeBilinear", {y, Vector({31, 57})});
  Op("Softmax", {Op("MatMul", {rows, Weights({128, 100})})});
  Op("MatMul", {rows, rows}, {{"transpose_a", true}});
  Op("Tanh", {Op("Transpose", {y, Vector({3, 1, 0, 2})})});
  Op("Cumsum", {rows, Int(0)});
  Op("TopKV2", {rows, Int(5)});
  for (const std::vector<int32_t>& axes : {std::vector{0, 1, 2, 3}, {0, 1, 2}, {1, 2}, {3}})
    Op("Sum", {y, Vector(axes)});
  Op("RandomStandardNormal", {Op("Shape", {y})}, {{"dtype", DType::kFloat32}});
  Put("x.npy", EncodeNpy(random_.Floats({2, 40, 40, 32})));
  ExpectTheSameBytes("--feed x.npy", "y.npz");
}

// The branches are small enough to run side by side, and so are the items.
TEST_F(ThreadCounts, DoNotChangeBranchesOrItems) {
  std::vector<std::string> branches(8);
  for (std::string& branch : branches) branch = Op("Softmax", {Op("MatMul", {x_, Weights({96, 96})})});
  Op("AddN", branches);
  Put("x.npy", EncodeNpy(random_.Floats({16, 96})));
  ExpectTheSameBytes("--feed x.npy", "y.npz");
  Put("rows.npy", EncodeNpy(random_.Floats({300, 96})));
  ExpectTheSameBytes("--each rows.npy --batch-size 4", "y.jsonl");
}

}  // namespace
}  // namespace tensorctl
