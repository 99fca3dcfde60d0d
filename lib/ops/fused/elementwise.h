// "@Elementwise" runs a FloatProgram, which it keeps in an attribute, on inputs that broadcast together.
#pragma once

#include "kernels/common/float_function.h"
#include "lib/graph/attr.h"

namespace tensorctl {

inline constexpr std::string_view kElementwiseOp = "@Elementwise";

AttrMap ElementwiseAttrs(const FloatProgram& program);
FloatProgram ProgramOf(const AttrMap& attrs);

}  // namespace tensorctl
