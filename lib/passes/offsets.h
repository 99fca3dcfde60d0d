// When a scale and an offset, or two offsets, may be merged into one.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace tensorctl {

// (x + b) * s becomes x * s + b * s. Where x and b cancel, the first is exact and the second is off by a rounding of
// b * s. Up to this size that is about 1e-5 at most.
inline constexpr float kLargestMergedOffset = 128;

inline bool IsMergeable(float offset) { return std::abs(offset) <= kLargestMergedOffset; }  // NaN is not.
inline bool AreMergeable(std::span<const float> offsets) { return std::ranges::all_of(offsets, IsMergeable); }

}  // namespace tensorctl
