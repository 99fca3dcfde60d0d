#include "lib/convert/tensor_walk.h"

#include <gmock/gmock.h>

#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class TensorWalks : public testing::Test, protected TestGraph {
 protected:
  // Counts up from `first`, in nodes n0, n1 and so on.
  void AddChain(std::string first, int length) {
    const std::string one = Const(1);
    for (int i = 0; i < length; ++i) {
      first = Op("AddV2", {first, one}, {}, "n" + std::to_string(i));
      tensors_.push_back(first + ":0");
    }
  }

  TensorWalk Walk(size_t batch_bytes) {
    return {model, {.inputs = {"x:0"}, .outputs = tensors_}, {Tensor::Zeros(DType::kFloat32, {4})}, batch_bytes};
  }

  static float LastOf(const std::vector<Evaluated>& batch) { return batch.back().value.values<float>()[0]; }

  const std::string x_ = Input("x");
  std::vector<std::string> tensors_;
};

TEST_F(TensorWalks, SmallTensorsAreOneBatch) {
  AddChain(x_, 1000);
  TensorWalk walk = Walk(1 << 20);
  ASSERT_EQ(walk.Affordable(), 1000);
  EXPECT_EQ(LastOf(walk.Next(1000)), 1000);
  EXPECT_EQ(walk.Affordable(), 0);
}

TEST_F(TensorWalks, ABatchGoesOnFromThoseBeforeIt) {
  AddChain(x_, 29);
  tensors_.push_back(Op("AddV2", {"n28", "n2"}) + ":0");
  TensorWalk walk = Walk(10 * 4 * sizeof(float));
  ASSERT_EQ(walk.Affordable(), 10);
  EXPECT_EQ(LastOf(walk.Next(10)), 10);
  EXPECT_THAT(walk.Inputs(), UnorderedElementsAre("x:0", "n2:0", "n9:0"));
  EXPECT_EQ(LastOf(walk.Next(10)), 20);
  EXPECT_THAT(walk.Inputs(), UnorderedElementsAre("x:0", "n2:0", "n19:0"));
  EXPECT_EQ(LastOf(walk.Next(10)), 29 + 3);
}

TEST_F(TensorWalks, BatchesOfUnknownSizesGrowWhileTheyAreSmall) {
  AddChain(Op("Unique", {x_}), 1300);
  TensorWalk walk = Walk(1 << 20);
  int batches = 0;
  for (; walk.Affordable() > 0; ++batches) walk.Next(walk.Affordable());
  EXPECT_EQ(batches, 3);
}

TEST_F(TensorWalks, AChangeOfStateIsNotSkipped) {
  const std::string variable = Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{4}}}, "v");
  Op("Assign", {variable, Const(Tensor::Zeros(DType::kFloat32, {4}))}, {}, "v/Assign");
  AddChain(Op("AssignAdd", {variable, Op("Exp", {x_})}), 3);
  tensors_.push_back(Op("AssignAdd", {variable, "n2"}) + ":0");
  TensorWalk walk = Walk(1 << 20);
  EXPECT_EQ(LastOf(walk.Next(3)), 4);
  EXPECT_THAT(walk.Inputs(), ElementsAre("x:0"));
  EXPECT_EQ(LastOf(walk.Next(1)), 5);
}

}  // namespace
}  // namespace tensorctl
