// The groups and datasets of an HDF5 file. libhdf5 crashes on some damaged files, so it only ever runs in a child
// process, which lists where the data lies. The data is then used in place.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/base/tensor.h"

namespace tensorctl {

struct Hdf5Object {
  std::map<std::string, std::vector<std::string>, std::less<>> attributes;  // Strings, and integers in decimal.
  Tensor value;                                                             // Null for a group.
};

// By path, which has no leading "/". The root is "".
using Hdf5Objects = std::map<std::string, Hdf5Object, std::less<>>;

bool IsHdf5(std::string_view content);

// Leaves out what is in the top-level groups that `skipped` names. A link, data in another file and a size past the
// limits are bad input, as damage is; a filter that needs a plug-in is unsupported.
Hdf5Objects ReadHdf5(const Bytes& file, std::span<const std::string_view> skipped);

}  // namespace tensorctl
