// XLA's padding: before, after and between the elements of each axis. At an edge it may be negative, and then cuts.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/strided_copy.h"

namespace tensorctl {

// One entry per axis.
struct XlaPadding {
  std::vector<int64_t> lows;
  std::vector<int64_t> highs;
  std::vector<int64_t> gaps;

  Shape Padded(const Shape& shape) const;
  // Takes the elements that are kept to their places in the dense result. Nothing if none is kept.
  std::optional<cpu::StridedCopy> PlanCopy(const Shape& shape, cpu::Layout from) const;
};

}  // namespace tensorctl
