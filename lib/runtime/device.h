// Something that runs kernels. Each node is offered to the session's device, and goes to the CPU if it declines.
#pragma once

#include <memory>
#include <string_view>

#include "lib/analysis/flow.h"
#include "lib/ops/core/context.h"

namespace tensorctl {

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  // Rewrites a flow, whose shapes are propagated, into the fused ops that this device has.
  virtual void Fuse(Flow& flow) const = 0;
  // An empty kernel declines the node.
  virtual Kernel Offer(NodeState& state) const = 0;
};

// Takes "cpu", "cuda" or "cuda:N". A device that this build or machine lacks is refused as unsupported.
std::unique_ptr<Device> OpenDevice(std::string_view name);

}  // namespace tensorctl
