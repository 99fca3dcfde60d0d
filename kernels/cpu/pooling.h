// Pooling of channels-last tensors, in any real dtype but the halves. Padding is never counted.
#pragma once

#include "kernels/common/window.h"
#include "lib/base/tensor.h"

namespace tensorctl::cpu {

// A window that lies wholly in the padding gives the lowest value.
void MaxPool(const Window& window, const Tensor& input, Tensor& out);
void AveragePool(const Window& window, const Tensor& input, Tensor& out);

// Also gives each maximum's flat index in the input; the first, where there is a tie.
void MaxPoolWithIndexes(const Window& window, const Tensor& input, Tensor& out, int64_t* indexes);

}  // namespace tensorctl::cpu
