// The class names and config keys of earlier Keras releases.
#pragma once

#include "lib/formats/keras/architecture.h"

namespace tensorctl::keras {

// Gives the layer today's type and keys. Keras 1's "dim_ordering" stays beside "data_format", since it also tells how
// a kernel is stored.
void ModernizeConfig(LayerSpec& layer);

// Keras 1 leaves out the back end, and the dim_ordering of layers that have no weights. `backend` may be empty.
void CompleteKeras1(Architecture& architecture, std::string_view backend);

}  // namespace tensorctl::keras
