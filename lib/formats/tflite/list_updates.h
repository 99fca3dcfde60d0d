// The converter has no op for setting one item of a loop's list, so it spells that as
//
//   CONCATENATION(SLICE(list, 0, [i, -1, ...]), item, SLICE(list, [i + 1, 0, ...], -1))
//
// whose shape nothing could infer, and which copies the list twice in each step.
#pragma once

#include "lib/formats/tflite/operator_call.h"

namespace tensorctl::tflite {

// For a CONCATENATION. Null unless it is one of those.
Expr AsListUpdate(const OperatorCall& call);

}  // namespace tensorctl::tflite
