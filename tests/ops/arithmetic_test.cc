// What C++ leaves to the processor is as on x86, whose results are the reference. Only a build for Arm can fail these.
#include <gtest/gtest.h>

#include <cmath>
#include <type_traits>
#include <vector>

#include "lib/ops/image/resize_filters.h"

namespace tensorctl {
namespace {

TEST(Arithmetic, CharHasASign) { EXPECT_TRUE(std::is_signed_v<char>); }

// In the library, since the tests' own code is not optimized and so never fused.
TEST(Arithmetic, AProductIsRoundedBeforeItIsAddedTo) {
  const ResizeAxis axis{.in = 1, .out = 7, .grid = PixelGrid::kHalfPixelCenters};
  ASSERT_NE(std::fma(3.5F, axis.scale(), -0.5F), 0);
  EXPECT_EQ(LinearSources(axis)[3].fraction, 0);
}

}  // namespace
}  // namespace tensorctl
