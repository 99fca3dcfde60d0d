#include "lib/passes/fuse.h"

#include "lib/passes/fusions.h"

namespace tensorctl {

void Fuse(Flow& flow) {
  for (const auto pass : {LiftLoopMatMuls, LowerToFloatFunctions, RecognizeActivations, AbsorbIntoWindows,
                          FuseEpilogues, JoinElementwise}) {
    pass(flow);
    OrderNodes(flow);
  }
}

void FuseForCpu(Flow& flow) {
  for (const auto pass : {SkipUnreadPixels, FuseSeparables, FuseGates, FuseCells}) {
    pass(flow);
    OrderNodes(flow);
  }
}

void LowerElementwise(Flow& flow) {
  LowerToFloatFunctions(flow);
  OrderNodes(flow);
}

}  // namespace tensorctl
