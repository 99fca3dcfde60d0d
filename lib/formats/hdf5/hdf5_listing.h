// All our use of libhdf5, which is opened on first use. It is for a child process that ends afterwards.
#pragma once

#include <span>
#include <string_view>

#include "lib/codecs/json.h"

namespace tensorctl {

// A list with an entry for each group and dataset: its "path" and "attributes". A dataset also has "dtype", "shape",
// and either the "offset" of its plain elements in the file or their "data".
Json ListHdf5(std::string_view file, std::span<const std::string_view> skipped);

}  // namespace tensorctl
