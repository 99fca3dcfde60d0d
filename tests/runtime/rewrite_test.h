// A fixture for graphs of random float32 tensors, whose rewritten results are compared with those as written.
#pragma once

#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {

using Names = std::vector<std::string>;

class RewriteTest : public testing::Test, protected TestGraph {
 protected:
  std::string Fed(Shape shape) {
    const std::string name = Input("fed" + std::to_string(feeds_.size()));
    feeds_[name] = random_.Floats(std::move(shape));
    return name;
  }
  std::string Weights(Shape shape, float low = -1) { return Const(random_.Floats(std::move(shape), low)); }
  std::string Vector(const std::vector<int32_t>& values) { return Const(Tensor::Vector(values)); }
  std::string Pairs(const std::vector<int32_t>& values) {
    return Const(Tensor::Vector(values).Reshaped({std::ssize(values) / 2, 2}));
  }
  std::string Reshape(const std::string& x, const std::vector<int32_t>& shape) {
    return Op("Reshape", {x, Vector(shape)});
  }
  std::string Transpose(const std::string& x, const std::vector<int32_t>& order) {
    return Op("Transpose", {x, Vector(order)});
  }

  Names StepsFor(const Names& fetches) { return RewrittenSteps(feeds_, fetches); }
  // Without the steps that only give a tensor another shape.
  Names WorkFor(const Names& fetches) {
    Names work = StepsFor(fetches);
    std::erase_if(work, [](const std::string& op) { return op == "Reshape" || op == "ExpandDims" || op == "Squeeze"; });
    return work;
  }

  RandomTensors random_;
  Feeds feeds_;
};

}  // namespace tensorctl
