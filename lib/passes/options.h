// A user's say over the passes. Names are those of lib/passes/passes.inc.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

namespace tensorctl {

struct PassOptions {
  std::vector<std::string> disabled;
  std::vector<std::string> dumped;
  std::function<void(const std::string&)> dump;  // Gets the flow as text after each of `dumped`.
  bool verifies = false;                         // Whether to check the flow after each pass.

  bool Disables(std::string_view pass) const { return std::ranges::count(disabled, pass) > 0; }
};

}  // namespace tensorctl
