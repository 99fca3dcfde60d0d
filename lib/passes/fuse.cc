#include "lib/passes/fuse.h"

namespace tensorctl {

void FuseForCpu(Flow& flow) { OrderNodes(flow); }

}  // namespace tensorctl
