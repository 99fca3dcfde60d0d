// Encodings of category numbers, for the preprocessing layers.
#pragma once

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

enum class Encoding { kInt, kOneHot, kMultiHot, kCount, kTfIdf };

// From the options output_mode and sparse.
Encoding EncodingOf(LayerCall& call);

// Numbers outside [0, depth) are left out. kTfIdf gives the counts. `weights` may be null.
Expr Encode(const Expr& ids, Encoding encoding, int64_t depth, DType dtype, const Expr& weights = {});
// The same, but for kOneHot, for rows that `splits` bound.
Expr EncodeRagged(const Expr& ids, const Expr& splits, Encoding encoding, int64_t depth, DType dtype);

// From the option salt: whether and how the hash is keyed.
Expr HashToBins(LayerCall& call, const Expr& values, int64_t bins);

}  // namespace tensorctl::keras
