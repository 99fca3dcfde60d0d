// Seeded tensors, and a comparison that allows for float32 rounding.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "lib/base/tensor.h"

namespace tensorctl {

class RandomTensors {
 public:
  explicit RandomTensors(unsigned seed = 1) : engine_(seed) {}

  int64_t Between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  int64_t OneOf(std::initializer_list<int64_t> choices) { return choices.begin()[engine_() % choices.size()]; }

  Tensor Floats(Shape shape, float low = -1, float high = 1) {
    Tensor tensor(DType::kFloat32, std::move(shape));
    for (float& value : tensor.mutable_values<float>())
      value = low + (high - low) * static_cast<float>(engine_()) * 0x1p-32F;
    return tensor;
  }

 private:
  std::mt19937 engine_;
};

// Within `tolerance` of the largest expected magnitude.
inline testing::AssertionResult Close(const Tensor& got, const Tensor& want, float tolerance = 2e-5F) {
  if (got.shape() != want.shape())
    return testing::AssertionFailure() << ToString(got.shape()) << " is not " << ToString(want.shape());
  float scale = 1;
  for (float value : want.values<float>()) scale = std::max(scale, std::abs(value));
  for (int64_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got.data<float>()[i] - want.data<float>()[i]) <= tolerance * scale)) {
      return testing::AssertionFailure() << "element " << i << " is " << got.data<float>()[i] << ", not "
                                         << want.data<float>()[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tensorctl
