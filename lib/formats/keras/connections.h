// Which layer of a Keras model feeds which. These fill in its inputs and outputs, and the calls of its children.
#pragma once

#include "lib/formats/keras/architecture.h"

namespace tensorctl::keras {

// `entries` are the children as the file lists them, with their "inbound_nodes".
void ConnectFunctional(LayerSpec& model, const Json& entries);

// Adds an InputLayer where there is none. `built_for` is the shape that the model was built for, or null.
void ConnectSequential(LayerSpec& model, const Json& built_for);

}  // namespace tensorctl::keras
