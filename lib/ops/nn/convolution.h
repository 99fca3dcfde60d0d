// The geometry that a convolution shares with its gradients.
#pragma once

#include "lib/ops/nn/sliding.h"

namespace tensorctl {

// A depthwise filter is [taps..., channels, filters per channel]. `image` has the format's rank.
ConvShape ConvolutionGeometry(const AttrMap& attrs, const ImageFormat& format, const Shape& image, Shape filter,
                              bool is_depthwise);

}  // namespace tensorctl
