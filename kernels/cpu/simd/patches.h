// The transforms of Winograd's convolution, along the channels of one patch and on the calling thread. A transformed
// patch or filter is one row of channels in each of the form's planes, with room for whole vectors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/epilogue.h"

namespace tensorctl::cpu {

// F(outputs, taps), along one axis or two.
struct PatchForm {
  int side;
  int taps;
  bool is_square;

  constexpr int outputs() const { return side - taps + 1; }
  constexpr int planes() const { return is_square ? side * side : side; }
};

// Rounding errors grow with the side, and more so along two axes, which is why no square is wider than 6.
inline constexpr PatchForm kPatchForms[] = {{6, 3, true},  {4, 3, true},  {6, 5, true},
                                            {6, 3, false}, {8, 5, false}, {8, 7, false}};
inline constexpr int kMostPlanes = 36;

struct PatchKernels {
  // The taps are `tap_stride` floats apart, and may be unaligned.
  void (*transform_filter)(const std::byte* taps, int64_t tap_stride, int64_t columns, float* planes,
                           int64_t plane_stride);
  // Padding is a pointer to zeros.
  void (*transform)(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride);
  // Writes the top left `height` by `width` pixels of the patch's output, whose lines are `line_stride` floats apart. A
  // form with one axis writes one line. The activation is left to the caller.
  void (*restore)(const float* planes, int64_t plane_stride, int64_t channels, int height, int width,
                  int64_t line_stride, const Destination& out);
};

// For kPatchForms[form].
PatchKernels KernelsOfForm(int form);

}  // namespace tensorctl::cpu
