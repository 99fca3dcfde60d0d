// The table of formats that can be read.
#pragma once

#include <span>
#include <string_view>

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

// The layer above adds the file's name to errors from `probe` and `read`.
struct ModelReader {
  // Whether the content is of this format. It may refuse a file that is plainly damaged.
  bool (*probe)(const ModelFile&);
  // Fills in the model, whose path, file and folder are set.
  void (*read)(const ModelFile&, const LoadOptions&, Model&);
  // What --checkpoint means: called next with its value, which may be empty. Null if `read` sees to it, as it must
  // where the flag names weights that the graph is built from.
  void (*attach_checkpoint)(const std::string& named, Model&) = nullptr;
  // Between spaces: the names that its file goes by when the user names a folder.
  std::string_view main_files;
};

// In the order in which they are tried.
std::span<const ModelReader> ModelReaders();

}  // namespace tensorctl
