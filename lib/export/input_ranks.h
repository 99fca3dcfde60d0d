// Both formats need every input's rank, and old graphs often state none.
#pragma once

#include <span>
#include <vector>

#include "lib/convert/rewrites.h"
#include "lib/export/refusals.h"
#include "lib/ops/core/environment.h"

namespace tensorctl::exporter {

// Gives an input the only rank that fits the ops. One that only elementwise ops read, such as a rate of dropout,
// becomes a scalar. The rest are returned.
std::vector<Refusal> SettleInputRanks(const Flow& flow, std::span<const Endpoint> names,
                                      std::vector<TensorInfo>& inputs, const Environment& environment,
                                      const Warn& warn);

}  // namespace tensorctl::exporter
