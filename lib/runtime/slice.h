// The part of a restore op or an init op that some of its assignments need.
#pragma once

#include <span>

#include "lib/analysis/flow.h"
#include "lib/graph/checkpoint.h"

namespace tensorctl {

// The targets, with what their inputs come from and the control inputs that tie a node to its branch. With
// `keeps_order`, they still wait for each other as they did, even through nodes that are left out.
Flow SliceFor(const Flow& flow, std::span<const int> targets, bool keeps_order);
inline Flow SliceFor(const Flow& flow, int target) { return SliceFor(flow, {&target, 1}, false); }

// The checkpoint's tensor, which must be there and have that dtype. `slice` is that of Checkpoint::Read.
Tensor ReadSaved(const Checkpoint& checkpoint, const std::string& key, std::string_view slice, DType dtype);

// Puts the checkpoint's values in the place of the restore ops' outputs.
void ReadRestored(Flow& slice, const Checkpoint& checkpoint);

}  // namespace tensorctl
