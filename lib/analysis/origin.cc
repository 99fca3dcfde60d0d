#include "lib/analysis/origin.h"

#include "lib/ops/registry.h"

namespace tensorctl {

std::string Origin::Path() const { return node == nullptr ? "" : call ? call->prefix + node->name : node->name; }

const Node* Origin::Outermost() const {
  const Origin* origin = this;
  while (origin->call) origin = &origin->call->caller;
  return origin->node;
}

const Origin* Origin::Enclosure() const {
  const Origin* enclosure = nullptr;
  for (const Call* use = call.get(); use != nullptr; use = use->caller.call.get()) {
    if (Is(*use->caller.node, OpRole::kLoop, OpRole::kBranch)) enclosure = &use->caller;
  }
  return enclosure;
}

}  // namespace tensorctl
