// Works out, for each variable of a TensorFlow 2 model, its nodes, its checkpoint key and the name that it was given.
#pragma once

#include "lib/formats/proto/object_graph.h"
#include "lib/graph/model.h"

namespace tensorctl {

// Fills in Model::variables, and makes their names aliases. With no objects, the nodes' names stand in.
void AddSavedVariables(const ObjectGraph& objects, Model& model);

}  // namespace tensorctl
