// Roughly the memory that a plan keeps alive, apart from its frames. It is listed by address, so that what several
// plans share can be counted once.
#pragma once

#include <unordered_map>

#include "lib/analysis/flow.h"

namespace tensorctl {

struct Plan;

class Footprint {
 public:
  void Add(const Plan& plan);
  void Add(const Flow& flow);
  void Add(const void* address, size_t bytes) { blocks_.try_emplace(address, bytes); }

  const std::unordered_map<const void*, size_t>& blocks() const { return blocks_; }

 private:
  // These return the bytes that are too few to be listed apart.
  size_t AddTensor(const Tensor& tensor);
  size_t AddNode(const FlowNode& node);

  std::unordered_map<const void*, size_t> blocks_;
};

}  // namespace tensorctl
