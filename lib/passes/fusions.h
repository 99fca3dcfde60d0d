// The steps of Fuse, in its order. Each takes an ordered flow and may leave it unordered.
#pragma once

#include "lib/analysis/flow.h"

namespace tensorctl {

// Moves the matmul of each step's input with constant weights out of a loop.
void LiftLoopMatMuls(Flow& flow);

// Turns float32 elementwise ops, bias additions and inference batch norms into "@Elementwise" nodes of one function
// each.
void LowerToFloatFunctions(Flow& flow);

// Makes one node of the several that spell swish or GELU.
void RecognizeActivations(Flow& flow);

// Moves zero padding, and the SpaceToBatch pair that spells dilation, into a convolution's attributes.
void AbsorbIntoWindows(Flow& flow);

// Gives convolutions and matmuls with constant weights the scaling, bias, residual and activation after them.
void FuseEpilogues(Flow& flow);

// Joins what is left of the "@Elementwise" nodes into programs.
void JoinElementwise(Flow& flow);

// The steps of FuseForCpu.

// Has a convolution compute only the pixels that the strided pointwise convolutions after it read.
void SkipUnreadPixels(Flow& flow);

// Makes one node of a depthwise convolution, the convolutions before and after it, and the mean of its result.
void FuseSeparables(Flow& flow);

// Gives a pointwise convolution the scaling of each image's channels before it, as in squeeze-and-excitation.
void FuseGates(Flow& flow);

// Makes one node of a matmul, the split of its columns into gates, and the elementwise work on those.
void FuseCells(Flow& flow);

}  // namespace tensorctl
