// The table of passes, and running it.
#pragma once

#include <span>
#include <string_view>

#include "lib/analysis/flow.h"
#include "lib/passes/options.h"

namespace tensorctl {

class Editor;
struct Environment;

enum class Stage {
  kStored,    // Sees weights as the file stores them, before large constants are folded. It changes no result but by
              // rounding.
  kPortable,  // Leaves ops that any device or file format can be given.
  kDevice,    // Fuses those into ops with parameters, for our kernels alone.
};

// What a flow is being rewritten for.
enum PassUse : uint32_t {
  kCpuRuns = 1 << 0,
  kGpuRuns = 1 << 1,
  kRuns = kCpuRuns | kGpuRuns,
  kPlainGpuRuns = 1 << 2,  // With nothing fused: only what it takes to reach the GPU's kernels.
  kOptimizing = 1 << 3,    // These three are convert's, and leave only ops that TensorFlow has.
  kSetting = 1 << 4,
  kRepairing = 1 << 5,
  kExporting = 1 << 6,  // For ONNX and TFLite.
  // No use, but a mark: the pass makes a kernel that multiplies only in float32, so it is left out for bfloat16.
  kOnlyFloat32 = 1 << 7,
};

struct Pass {
  std::string_view name;
  void (*run)(Editor&);
  Stage stage;
  uint32_t uses;
  std::string_view summary;
};

std::span<const Pass> AllPasses();  // In the order in which they run.

struct PassContext {
  PassUse use;
  const Environment& environment;
  const PassOptions& options;
};

// For a flow whose shapes are propagated. It leaves the flow in order, with what is known of each new tensor.
void RunPasses(Flow& flow, Stage stage, const PassContext& context);

}  // namespace tensorctl
