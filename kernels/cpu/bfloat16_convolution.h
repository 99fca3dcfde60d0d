// float32 matmuls and convolutions whose operands are first rounded to bfloat16. The sums are float32.
#pragma once

#include "kernels/cpu/convolution.h"

namespace tensorctl::cpu {

// A word holds two channels of one pixel, and depthwise convolutions have too few sums to gain.
bool SuitsBFloat16(const ConvShape& shape);

Convolution PrepareBFloat16Convolution(const ConvShape& shape, const Filter& filter);

}  // namespace tensorctl::cpu
