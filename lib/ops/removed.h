// Ops that TensorFlow has removed, and kept under another name.
#pragma once

#include <string_view>

namespace tensorctl {

// The op that took its place, with the same inputs and attributes. Empty for an op that is not one of these.
std::string_view SuccessorOf(std::string_view op);

}  // namespace tensorctl
