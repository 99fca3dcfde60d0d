// The plans for the input shapes that were used last. Threads may share it.
#pragma once

#include <list>

#include "lib/runtime/executor.h"

namespace tensorctl {

class PlanCache {
 public:
  // Calls `make` if it has none for such arguments. Only one thread at a time does.
  std::shared_ptr<const Executor> Find(std::span<const Tensor> arguments, FunctionRef<Plan()> make);

 private:
  struct Entry {
    std::vector<TensorInfo> inputs;
    std::shared_ptr<const Executor> executor;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace tensorctl
