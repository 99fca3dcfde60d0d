// Tracing numbers functions, captured tensors and tables as it goes, so two exports of one model share few names.
#pragma once

#include "lib/graph/graph.h"

namespace tensorctl {

// Gives what `graph` has in the same places as `other` the numbers that it has there. No other name changes.
void AdoptTracingNumbers(const Graph& other, Graph& graph);

}  // namespace tensorctl
