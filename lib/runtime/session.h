// A model made ready to compute some tensors from others, any number of times.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/graph/model.h"
#include "lib/passes/options.h"

namespace tensorctl {

struct SessionOptions {
  std::vector<std::string> inputs;  // As "node:k".
  std::vector<std::string> outputs;
  const Signature* signature = nullptr;  // A missing feed is asked for by its key in this.
  // Nodes to run first, one after another. With none, the initializers that the outputs need are found.
  std::vector<std::string> init;
  std::string device = "cpu";           // Or "cuda", "cuda:N", or "emulated" for the GPU kernels run on the host.
  std::string precision = "fp32";       // Or "bf16" on the CPU, or "tf32" or "fp16" on a GPU.
  std::vector<std::string> cpu_scopes;  // Nodes within these stay on the CPU.
  uint64_t seed = 0;
  bool rewrite = true;           // Off, every node runs as the graph states it: the reference for testing rewrites.
  bool checks_numerics = false;  // Throws NonFiniteResult. It needs `rewrite` off.
  PassOptions passes;
  std::function<void(const Finding&)> warn;
  // Seconds from the end of the first run until a GPU times its libraries' algorithms, which may change the last bits
  // of later results. Until then it goes by their estimates.
  std::optional<double> times_algorithms_after;
  bool separates_tensors = false;  // On a GPU each has its own allocation, so that a memory checker sees overruns.
};

struct StepProfile {
  std::string node;
  std::string op;
  std::string device;
  Shape output_shape;
  double flops = 0;
  double seconds = 0;
  std::vector<std::string> origins;  // The paths of the graph's nodes whose work it does.
};

// What a session has done, and keeps, to be fast.
struct CacheStatistics {
  size_t plans_made = 0;
  size_t bodies_compiled = 0;
  size_t plan_bytes = 0;         // An estimate, from the second plan on.
  size_t arena_bytes = 0;        // Of the idle arenas that plans share.
  size_t derived_constants = 0;  // Packed weights and the like.
};

class Session {
 public:
  // Checks the graph and gives its variables and tables their values. Throws one error that lists all
  // unsupported ops, or all missing feeds. The model must outlive the session.
  Session(const Model& model, SessionOptions options);
  ~Session();

  // What the graph declares of each input. The dtype is unknown only if the graph does not say.
  const std::vector<TensorInfo>& inputs() const;

  // The feeds have the inputs' dtypes. Threads may run at the same time. Variables keep their values
  // from one run to the next. With `profile`, steps run one at a time and each is added to it.
  std::vector<Tensor> Run(std::span<const Tensor> feeds, std::vector<StepProfile>* profile = nullptr);
  // The same, but what it does to variables and random streams ends with it. Tables do keep their changes.
  std::vector<Tensor> RunApart(std::span<const Tensor> feeds);

  CacheStatistics Statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl
