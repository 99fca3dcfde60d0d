// The compiled bodies of loops and branches that a session's plans hold, so that another plan can use them too.
//
// A body is first compiled for all that is known of its arguments. When it is next asked for with arguments that
// differ only as a sequence's length makes them differ, it is compiled for what the two have in common. If that plan
// does the same work as the first, it serves every other length. Threads may share the cache.
#pragma once

#include <atomic>
#include <map>

#include "lib/runtime/executor.h"

namespace tensorctl {

class BodyCache {
 public:
  using Compiler = FunctionRef<Plan(std::span<const TensorInfo> arguments)>;

  std::shared_ptr<const Executor> Find(const FlowNode& node, int body, std::span<const TensorInfo> arguments,
                                       Compiler compile);

  size_t bodies_compiled() const { return bodies_compiled_; }

 private:
  struct Versions {
    std::vector<std::weak_ptr<const Executor>> executors;
    int refusals = 0;  // How often the plan for what two had in common did other work.
  };

  std::atomic<size_t> bodies_compiled_ = 0;
  std::mutex mutex_;                                        // Not held while compiling, since bodies nest.
  std::map<std::pair<std::string, int>, Versions> bodies_;  // By the node's name, and which of its bodies.
};

}  // namespace tensorctl
