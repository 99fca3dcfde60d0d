// Orders a FloatProgram's instructions and gives their results registers, for kernels/gpu/steps.h.
#pragma once

#include <map>
#include <optional>

#include "kernels/gpu/steps.h"

namespace tensorctl {

// The steps that compute value `result`. They read the program's inputs, and each value in `given` as the input that it
// maps to. Nothing if the registers do not suffice.
std::optional<std::vector<gpu::Step>> Schedule(const FloatProgram& program, int input_count, int result,
                                               const std::map<int, int>& given = {});

}  // namespace tensorctl
