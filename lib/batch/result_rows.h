// Reads back whatever --each writes, and pairs two such outputs item by item.
#pragma once

#include <span>
#include <string>

#include "lib/base/function_ref.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {

// A table, or a folder that is more than one run's .npy files. A stacked .npy or .npz file is plain tensors, unless it
// is compared with one of these.
bool HoldsItemResults(const std::string& path);

// Calls `both` with the values of each id that both have, and then `only` for each other id. Values from text take the
// dtypes of their counterparts. Items that come in the same order are not kept in memory.
void PairItemResults(
    const std::string& a, const std::string& b,
    FunctionRef<void(const std::string& id, std::span<const NamedTensor> a, std::span<const NamedTensor> b)> both,
    FunctionRef<void(const std::string& id, bool is_in_a)> only);

}  // namespace tensorctl
