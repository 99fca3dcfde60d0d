#pragma once

#include "lib/formats/builder/expression.h"

namespace tensorctl::keras {

// As tf.image.resize does it, for a batch whose channels are last. `size` is an int32 vector.
Expr ResizeImages(const Expr& x, const Expr& size, std::string_view method, bool antialias);

}  // namespace tensorctl::keras
