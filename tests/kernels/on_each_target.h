// A fixture whose tests run once for each SIMD target that the machine has.
#pragma once

#include "kernels/cpu/simd/targets.h"
#include "tests/kernels/random_tensors.h"

namespace tensorctl::cpu {

class OnEachTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { UseSimdTarget(GetParam()); }
  void TearDown() override { UseSimdTarget(""); }

  RandomTensors random_;
};

#define TENSORCTL_TEST_ON_EACH_TARGET(Suite)                                 \
  INSTANTIATE_TEST_SUITE_P(Targets, Suite, testing::ValuesIn(SimdTargets()), \
                           [](const auto& target) { return target.param; })

}  // namespace tensorctl::cpu
