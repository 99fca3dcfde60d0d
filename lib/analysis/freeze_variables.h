// Variables that are only read become constants, for a run and for convert alike.
#pragma once

#include <map>
#include <set>
#include <string>

#include "lib/analysis/flow.h"

namespace tensorctl {

// For a flow whose shapes have not been propagated. `values` is by ResourceName; a variable that it lacks, or that the
// flow may change, stays. Returns the names of those that are now constants.
std::set<std::string> FreezeVariables(Flow& flow, const std::map<std::string, Tensor>& values);

}  // namespace tensorctl
