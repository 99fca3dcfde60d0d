// Constants of which only some elements, or some blocks, are stored.
#pragma once

#include "lib/formats/tflite/flat_model.h"

namespace tensorctl::tflite {

// `read` gives the stored elements, as a tensor of the shape that it is asked for.
Tensor DenseTensor(const schema::Sparsity& sparsity, const Shape& shape, FunctionRef<Tensor(const Shape&)> read);

}  // namespace tensorctl::tflite
