// Every kernel of our own. Each is a struct with all its arguments, called once for each index below its `count`.
#pragma once

#include <variant>

#include "kernels/gpu/attention.h"
#include "kernels/gpu/elementwise.h"
#include "kernels/gpu/images.h"
#include "kernels/gpu/moves.h"
#include "kernels/gpu/products.h"
#include "kernels/gpu/reductions.h"

namespace tensorctl::gpu {

using Launch =
    std::variant<Copy, Transpose, Gather, Convert, Select, Compare, FindNonFinite, Program<1>, Program<4>, Finish<1>,
                 Finish<4>, Depthwise<1>, Depthwise<4>, SumPatches<1>, SumPatches<4>, Pool<1>, Pool<4>, Resize, Reduce,
                 Softmax<1>, Softmax<4>, Rows<1>, Rows<4>, Normalize, Attention, PlainGemm, PlainConvolution>;

}  // namespace tensorctl::gpu
