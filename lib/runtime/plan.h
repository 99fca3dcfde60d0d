// How to run a flow on inputs of one description. It is immutable, and threads share it.
//
// Every tensor has a numbered slot. A node's outputs take consecutive slots, and one more slot after
// them stands for the node itself, so that a control input can be dead like any other.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/ops/core/context.h"
#include "lib/ops/core/environment.h"
#include "lib/runtime/session.h"

namespace tensorctl {

class Executor;
class Footprint;
class Gpu;
class SessionCaches;

// What a session and all its plans share.
struct PlanSettings {
  const Environment* environment = nullptr;
  const PassOptions* passes = nullptr;
  bool rewrite = true;
  Gpu* gpu = nullptr;  // Null to use the CPU alone.
  std::span<const std::string> cpu_scopes;
  SessionCaches* caches = nullptr;  // Null for a plan that runs once, on the CPU.
  bool is_nested = false;           // For a body, or a part that was put off until its shapes were known.
  int deferrals = 0;                // How often it was put off.
  bool checks_numerics = false;
};

// What runs a group of nodes that was given to the GPU. Threads may share it.
class Offload {
 public:
  virtual ~Offload() = default;

  // With `profile`, the nodes run one at a time and each is added to it.
  virtual void Run(RunContext& r, std::vector<StepProfile>* profile) const = 0;
  virtual void AddTo(Footprint& footprint) const = 0;
};

struct Step {
  enum class Kind {
    kKernel,
    kLate,     // Its shapes, or a value that steers it, depend on data: it is prepared when it runs.
    kNothing,  // Its outputs are in place already; it only passes deadness on.
    kSwitch,
    kMerge,
    kOffload,
  };

  Kind kind = Kind::kKernel;
  int node = 0;
  Kernel kernel;
  std::shared_ptr<const Offload> offload;
  std::vector<RunContext::Operand> inputs;
  int first_output = 0;
  bool may_be_dead = false;
  std::vector<int> guards;    // It is dead if one of these slots is.
  std::vector<int> releases;  // The slots that nothing needs after it.
  int wave_size = 1;          // How many steps, from this one on, run at the same time.
  double flops = 0;
  double cycles = 0;  // A rough guess.
};

// A tensor that has the same place in the arena in every run.
struct ArenaTensor {
  int slot;
  Port port;
  size_t offset;
};

struct Plan {
  Flow flow;
  PlanSettings settings;
  std::vector<Step> steps;
  std::vector<int> first_slots;  // By node.
  int slot_count = 0;
  std::vector<std::pair<int, Tensor>> constants;  // With their slots.
  std::vector<ArenaTensor> arena_tensors;
  size_t arena_bytes = 0;
  std::vector<int> last_releases;                       // The slots that hold on to a tensor until the run ends.
  std::vector<std::shared_ptr<const Executor>> bodies;  // Those that its kernels call.

  // Of a body: what it was compiled from, and for.
  std::shared_ptr<const Flow> source;
  std::vector<TensorInfo> arguments;

  int SlotOf(Port port) const { return first_slots[port.node] + port.output; }
};

// Propagates shapes and runs the portable passes. A fault in a node that every run reaches is thrown, if
// `refuse_early`; any other waits until its node runs.
void Specialize(Flow& flow, std::span<const TensorInfo> inputs, const PlanSettings& settings, bool refuse_early);

// For a flow that has been specialized.
Plan MakePlan(Flow flow, const PlanSettings& settings);

// The CPU kernel for a node that has been inferred. The bodies that it calls are added to `compiled`.
Kernel PrepareNode(NodeState& state, const FlowNode& node, const PlanSettings& settings,
                   std::vector<std::shared_ptr<const Executor>>& compiled);

// The later stages of MakePlan.
void FormWaves(Plan& plan);
void PlanMemory(Plan& plan);

// "block2/conv (Conv2D)"
std::string PlaceOf(const FlowNode& node);

}  // namespace tensorctl
