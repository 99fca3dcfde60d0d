// Finds a checkpoint's files and opens it, whichever of the two formats it is in.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/graph/checkpoint.h"

namespace tensorctl {

// The prefix that `path` stands for: it may be a prefix, any one of a checkpoint's files, a `checkpoint` file,
// or a folder with one of those or a SavedModel's variables. Empty if there is no checkpoint there.
std::string FindCheckpoint(const std::string& path);

// The index or the V1 files of that prefix. An index answers for its own data files.
std::vector<std::string> CheckpointTables(const std::string& prefix);

enum class CheckpointFormat { kV1, kV2 };

// Takes what FindCheckpoint does. `preferred` matters only where both formats share the prefix.
std::shared_ptr<const Checkpoint> OpenCheckpoint(const std::string& path,
                                                 CheckpointFormat preferred = CheckpointFormat::kV2);

}  // namespace tensorctl
