// What to tell someone whose graph has an op that is not in the table.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

// Whether the op is where a dataset or a queue hands its tensors to the model.
bool EndsPipeline(std::string_view op);

// Why the op is missing, and what to do about it. `node` is empty for one inside a function, which cannot be fed.
std::string ExplainMissingOp(std::string_view op, std::string_view node);

}  // namespace tensorctl
