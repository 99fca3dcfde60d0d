// For an op that is defined by others: their shape logic and kernels, called by name. Each call prepares
// its kernel anew, so this suits steps that do much more work than that.
#pragma once

#include <string_view>
#include <vector>

#include "lib/ops/core/context.h"

namespace tensorctl {

class Delegate {
 public:
  // `forwarded` names the attributes of the caller's node that the op gets too.
  Delegate(const NodeContext& caller, std::string_view op, std::initializer_list<std::string_view> forwarded = {});

  // These give the op's first output.
  TensorInfo Infer(std::vector<TensorInfo> inputs) const;
  Tensor Run(std::vector<Tensor> inputs) const;

 private:
  void Bind(OpNode& node, NodeState& state) const;

  OpNode node_;
  const Environment* environment_;
};

}  // namespace tensorctl
