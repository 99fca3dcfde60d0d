// What ExpandGraph knows of the top level of a graph, or of one use of a function.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/analysis/function_library.h"

namespace tensorctl {

struct ExpansionScope {
  const std::vector<Node>* nodes = nullptr;
  const FunctionLibrary::NameIndex* index = nullptr;
  const Function* function = nullptr;
  AttrMap attrs;  // What the function's attribute placeholders stand for.
  std::string prefix;
  std::shared_ptr<const Call> use;        // Null at the top level.
  const ExpansionScope* outer = nullptr;  // The one that has the call, loop or branch.
  std::vector<int> made;  // Per node, its place in the flow. For a call, the NoOp that follows its effects.
  std::map<int, ExpansionScope*> callees;
  std::map<int, int> arguments;  // From a position to the flow's node, once there is one.
  std::map<int, int> results;

  // For an inlined call.
  ExpansionScope* caller = nullptr;
  const Node* call = nullptr;
  int start = -1;  // The node that its body waits for, if any.

  Origin OriginOf(const Node& node) const { return {&node, use}; }
  int Find(std::string_view name) const;    // Fails unless exactly one node has it.
  AttrMap AttrsOf(const Node& node) const;  // With the placeholders filled in.
};

// -1 if none has that name.
int PositionOf(const std::vector<Function::Argument>& arguments, std::string_view name);

// The position of a broken node's output that a function knows by name.
int NumberOutput(FlowNode& node, std::string_view output_name, int index);

}  // namespace tensorctl
