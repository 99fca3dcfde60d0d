// What BuildFlow notes on nodes so that a flow can be written back as the graph stated it.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/origin.h"
#include "lib/ops/core/op_def.h"

namespace tensorctl {

// On a read of a reference variable. In a graph, the reader takes the reference itself.
struct ImplicitRead : OpParameters {
  std::string Describe() const override { return "implicit"; }
};

// On a While that was raised from TensorFlow 1's frames.
struct LoopFrame : OpParameters {
  // A value that stays the same has only `enter`. One that nothing reads after the loop has no `exit`.
  struct Variable {
    Origin enter;
    Origin merge;
    Origin route;  // Its Switch.
    Origin next;
    Origin exit;
  };

  Origin condition;
  std::vector<Variable> variables;  // In the order of the inputs.

  std::string Describe() const override { return "raised"; }
};

// On a broken node of a function, whose outputs are numbered as they are first used.
struct NamedOutputs : OpParameters {
  std::vector<std::string> names;  // Each as "output_name:0".

  std::string Describe() const override { return "outputs by name"; }
};

}  // namespace tensorctl
