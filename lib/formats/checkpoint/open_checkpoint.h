// Finds a checkpoint's files and opens it, whichever of the two formats it is in.
#pragma once

#include <memory>
#include <string>

#include "lib/graph/checkpoint.h"

namespace tensorctl {

// The prefix that `path` stands for: it may be a prefix, any one of a checkpoint's files, a `checkpoint` file,
// or a folder with one of those or a SavedModel's variables. Empty if there is no checkpoint there.
std::string FindCheckpoint(const std::string& path);

// Takes what FindCheckpoint does. Where a V1 and a V2 checkpoint share a prefix, V2 wins, as in TensorFlow.
std::shared_ptr<const Checkpoint> OpenCheckpoint(const std::string& path);

}  // namespace tensorctl
