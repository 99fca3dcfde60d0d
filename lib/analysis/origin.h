// Where a node of a flow came from. It points into the graph, which must outlive it unchanged.
#pragma once

#include <memory>
#include <string>

#include "lib/graph/graph.h"

namespace tensorctl {

struct Call;

struct Origin {
  const Node* node = nullptr;        // Null for one that no file states.
  std::shared_ptr<const Call> call;  // Null at the top level.

  // The node's name after those of the calls, loops and branches that lead to it: "model/while/body/add".
  std::string Path() const;
  // The top-level node that it is, or is inside.
  const Node* Outermost() const;
  // The outermost loop or branch whose function it is inside; null if only calls lead to it.
  const Origin* Enclosure() const;
  int line() const { return node != nullptr ? node->line : 0; }
};

// One use of a function.
struct Call {
  Origin caller;  // The call, loop or branch.
  const Function* function = nullptr;
  std::string prefix;  // Of the paths inside it. Ends in "/".
};

}  // namespace tensorctl
