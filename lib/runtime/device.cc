#include "lib/runtime/device.h"

#include "lib/ops/core/evaluate.h"
#include "lib/passes/fuse.h"

namespace tensorctl {
namespace {

class CpuDevice : public Device {
 public:
  std::string_view name() const override { return "cpu"; }
  void Fuse(Flow& flow) const override { FuseForCpu(flow); }
  Kernel Offer(NodeState& state) const override { return PrepareKernel(state); }
};

}  // namespace

std::unique_ptr<Device> OpenDevice(std::string_view name) {
  if (name == "cpu") return std::make_unique<CpuDevice>();
  if (name == "cuda" || name.starts_with("cuda:")) FailUnsupported("this build has no CUDA back end; use --device cpu");
  Fail(ErrorKind::kUsage, "there is no device \"{}\"; the devices are cpu and cuda[:N]", name);
}

}  // namespace tensorctl
