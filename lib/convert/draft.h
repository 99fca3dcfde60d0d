// The nodes of a graph or of a function on their way out of a flow. They refer to each other by number, and get their
// names last, when it is known which of those that want a name has the best claim to it.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/graph/unique_names.h"

namespace tensorctl {

struct DraftNode {
  Node node;  // Without inputs. Its name is the one that it wants.
  std::vector<Port> inputs;
  std::vector<int> control_inputs;
  bool is_intermediate = false;           // It gets a name under the one that it wants.
  bool is_argument = false;               // Of a function, and so not a node.
  std::vector<std::string> output_names;  // If a broken node's are known only by name.
};

class Draft {
 public:
  explicit Draft(bool is_function) : is_function_(is_function) {}

  int Add(DraftNode node);
  void AddInput(int index, Port input) { nodes_[index].inputs.push_back(input); }
  const DraftNode& operator[](int index) const { return nodes_[index]; }

  // Gives a node exactly this name, unless it has one already or the name is taken.
  bool Claim(int index, const std::string& name);
  bool IsTaken(const std::string& name) const { return taken_.IsTaken(name); }

  // Names the rest, and returns all but the arguments.
  std::vector<Node> Finish();
  // After that, in the notation of a graph or of a function.
  const std::string& NameOf(int index) const { return names_[index]; }
  std::string NameOf(Port port) const;

 private:
  bool is_function_;
  std::vector<DraftNode> nodes_;
  std::vector<std::string> names_;  // Empty until it has one.
  UniqueNames taken_;
};

}  // namespace tensorctl
