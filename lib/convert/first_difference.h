// Where two runs whose outputs differ begin to.
#pragma once

#include <optional>
#include <vector>

#include "lib/convert/diff.h"

namespace tensorctl {

// Among the tensors that both models have under one name, inside their functions too.
std::optional<Difference> FirstDifference(const ModelRun& a, const std::vector<Tensor>& a_feeds, const ModelRun& b,
                                          const std::vector<Tensor>& b_feeds, Tolerance tolerance);

}  // namespace tensorctl
