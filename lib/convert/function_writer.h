// Makes functions of the bodies that have been rewritten. The others still are the graph's own.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/graph/unique_names.h"

namespace tensorctl {

class FunctionWriter {
 public:
  explicit FunctionWriter(const Graph& graph);

  // Points the node's function attributes, in `attrs`, at its bodies.
  void NameBodies(const FlowNode& node, AttrMap& attrs);
  // Two loops must not share a frame, even if they were copied from one.
  std::string NewFrameName(const std::string& wanted) { return frame_names_.TakeLike(wanted); }

  std::vector<Function> Take() { return std::move(functions_); }

 private:
  std::string Write(const Flow& body);

  std::vector<Function> functions_;
  int count_ = 0;
  UniqueNames function_names_;
  UniqueNames frame_names_;
};

}  // namespace tensorctl
