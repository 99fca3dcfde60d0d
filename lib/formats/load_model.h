// Reads a model in any format, which is told from its content.
#pragma once

#include <string>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/graph/model.h"

namespace tensorctl {

struct LoadOptions {
  std::vector<std::string> tags;  // Picks one of a SavedModel's graphs. Empty: the only one, or "serve".
  std::string checkpoint;         // Empty: the one that belongs to the model's files, if there is one.
  std::string signature;       // If it is one of Model::functions, that is made a signature. Empty: __call__, at need.
  Bytes* graph_def = nullptr;  // If the file is a plain GraphDef, gets it in the wire format.
};

// `path` is a file, a folder, an archive, ARCHIVE/MEMBER or "-". Errors name it.
Model LoadModel(const std::string& path, const LoadOptions& options = {});

}  // namespace tensorctl
