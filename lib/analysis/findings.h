// What checking a model turns up. Checks report and carry on, so that one pass finds everything.
#pragma once

#include <string>
#include <vector>

#include "lib/base/error.h"

namespace tensorctl {

enum class Severity { kWarning, kError };

struct Finding {
  Severity severity = Severity::kError;
  std::string code;  // Stable: scripts match on it.
  std::string node;  // Empty if it concerns the whole model.
  std::string op;
  std::string message;
  int line = 0;                           // In a text file; 0 if it is not known.
  ErrorKind kind = ErrorKind::kBadInput;  // What an error makes of a run.
};

using Findings = std::vector<Finding>;

// "block2/conv (Conv2D): message"
std::string ToString(const Finding& finding);

// Throws one Error that lists them all, if any finding is an error.
void ThrowIfErrors(const Findings& findings);

}  // namespace tensorctl
