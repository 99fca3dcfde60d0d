// Bounds the expansion of functions. Calls multiply, so a small file could ask for any number of nodes.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "lib/graph/graph.h"

namespace tensorctl {

inline constexpr int kMostNestedCalls = 64;

// The graph must outlive it.
class CallBudget {
 public:
  explicit CallBudget(const Graph& graph);

  // Counts one use of a function, of which the outermost has depth 1. Refuses it as bad input if it is nested too
  // deeply, or if it and the functions that it uses would take the total past the limit.
  void Spend(const Function& function, int depth);

 private:
  struct Entry {
    const Function* function;
    int64_t expanded_size = -1;  // Until it is needed.
  };

  int64_t ExpandedSize(std::string_view name, int depth);
  int64_t SizeOfUses(const Attr& attr, int depth);

  std::unordered_map<std::string_view, Entry> functions_;
  int64_t spent_ = 0;
};

}  // namespace tensorctl
