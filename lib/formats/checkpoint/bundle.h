// V2 checkpoints, which TensorFlow calls bundles: PREFIX.index and PREFIX.data-00000-of-00001.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "lib/graph/checkpoint.h"

namespace tensorctl {

// Reads the index. A data file is mapped when a tensor in it is first read.
std::shared_ptr<const Checkpoint> OpenBundle(const std::string& prefix);

inline constexpr std::string_view kBundleIndexSuffix = ".index";
inline constexpr std::string_view kOnlyShardSuffix = ".data-00000-of-00001";

void WriteBundle(const std::map<std::string, Tensor>& tensors, const std::string& index_path,
                 const std::string& data_path);

}  // namespace tensorctl
