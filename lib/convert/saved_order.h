// Keras 3 lists a model's weights once more in the order of a Python set, which changes from one export to the next.
// That order shows in the checkpoint's keys and in the saver, and is no difference between two models.
#pragma once

#include <map>
#include <string>

#include "lib/graph/model.h"

namespace tensorctl {

// Without the calls that save and restore, their functions and the constant that holds the object graph.
// Model::variables says what they did.
Graph WithoutSaver(const Model& model);

// From `model`'s keys in that list to those that `other` has for the variables of the same names.
std::map<std::string, std::string> ReorderedKeys(const Model& model, const Model& other);

}  // namespace tensorctl
