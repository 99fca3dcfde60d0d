// Writes a flow anew as a graph in which more is spelt as the target can spell it. It keeps only what the outputs'
// values need, so assertions and unused loop variables go. Switch and Merge become If, and a node that the target does
// not take is expanded into other ops.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/export/target.h"

namespace tensorctl::exporter {

struct Rebuilt {
  Model model;
  FlowRequest request;                 // For the same inputs and outputs.
  bool has_expanded = false;           // Or has put an expansion off, so that another round may do more.
  std::map<std::string, int> sources;  // By top-level node, the flow's node that it came from.
};

// The flow's shapes are propagated, and so are those of its bodies. Rounds count from 0.
void RebuildFlow(const Flow& flow, const Target& target, int round, Rebuilt& rebuilt);

}  // namespace tensorctl::exporter
