// A depthwise convolution with the convolutions before and after it, as in MobileNet's blocks. The wide tensors between
// them exist only a few rows at a time, in the cache of the thread that uses them.
#pragma once

#include <optional>

#include "kernels/cpu/convolution.h"

namespace tensorctl::cpu {

struct ConvStage {
  ConvShape shape;  // Over height and width.
  Filter filter;
  Epilogue epilogue;
};

struct SeparableStages {
  std::optional<ConvStage> expand;   // Of one group.
  ConvStage depthwise;               // With one filter per channel.
  std::optional<ConvStage> project;  // Pointwise, with steps of 1.
};

// `residual` is for the last stage. `means` is [batch, channels], for those of each image after the depthwise stage.
// Either may be null. Threads may call one at the same time.
using Separable = std::function<void(const float* input, const float* residual, float* out, float* means)>;

Separable PrepareSeparable(const SeparableStages& stages);

// Whether it pays to project each chunk of filtered pixels as it is made, rather than all of them afterwards.
bool ProjectsInChunks(int64_t channels, int64_t filters, int64_t chunk_pixels);

}  // namespace tensorctl::cpu
