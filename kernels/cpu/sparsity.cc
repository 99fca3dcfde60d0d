#include "kernels/cpu/sparsity.h"

#include <algorithm>

#include "kernels/cpu/simd/nonzeros.h"
#include "lib/base/shape.h"

namespace tensorctl::cpu {

// Costs are for one row and one group of panels, in the time of one vector's multiplication. They were fitted on
// AVX2, and lean toward the dense kernel.
double BreakEvenDensity(int64_t rows, std::span<const Segment> segments, int64_t columns) {
  constexpr double kInFlight = 8;  // With fewer sums, each waits for its last step.
  const PanelShape panel = PanelShapeOfTarget();
  const NonzeroShape shape = NonzeroShapeOfTarget();
  const int64_t panels = columns / panel.width;
  if (panels == 0 || rows < kTileRows || segments.empty()) return 0;
  const double vectors =
      static_cast<double>(panels * panel.width) / static_cast<double>(panel.lanes * CeilDiv(panels, shape.panels));
  double steps = 0;
  for (const Segment& segment : segments) steps += static_cast<double>(segment.length);
  const double dense = vectors * steps;
  const double stretches = static_cast<double>(CountStretches(segments, shape.steps)) * (60 + 5 * vectors);
  const double filling_the_cache = 2 * dense / static_cast<double>(rows);
  return (dense - stretches - filling_the_cache) / (steps * std::max(1.3 * vectors, kInFlight));
}

double DensityOf(std::span<const float* const> rows, std::span<const Segment> segments) {
  int64_t nonzeros = 0;
  int64_t all = 0;
  for (const float* row : rows) {
    for (const Segment& segment : segments) {
      nonzeros += CountNonzeros(row + segment.offset, segment.length);
      all += segment.length;
    }
  }
  return static_cast<double>(nonzeros) / static_cast<double>(all);
}

}  // namespace tensorctl::cpu
