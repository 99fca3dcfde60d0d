// What to tell someone whose graph has an op that is not in the table.
#pragma once

#include <string>
#include <string_view>

#include "lib/analysis/origin.h"

namespace tensorctl {

// Of a node that stands for something which a reader could not lower, such as a Keras Lambda: the reason.
inline constexpr std::string_view kRefusalAttr = "_tensorctl_refusal";

// Whether the op is where a dataset or a queue hands its tensors to the model.
bool EndsPipeline(std::string_view op);

// Why the node's op is missing, and what to do about it there. `needed_output` is one that is read and has no feed.
std::string ExplainMissingOp(const Origin& origin, int needed_output = 0);

}  // namespace tensorctl
