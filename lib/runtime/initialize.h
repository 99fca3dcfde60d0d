// Gives variables and tables the values that they have before a model's first run.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/analysis/state_use.h"
#include "lib/graph/model.h"
#include "lib/runtime/plan.h"

namespace tensorctl {

// BuildFlow, with the model's asset paths in the tensors that are meant to hold them.
Flow BuildModelFlow(const Model& model, FlowRequest request, Findings& findings);

// Reports every Placeholder that is needed but is not an input.
void ReportMissingFeeds(const Flow& flow, Findings& findings, const Signature* signature = nullptr);

// Only the state that a flow uses is loaded. It is restored, and then the steps of the init ops that bear on it run,
// once and together. State that neither covers gets the graph's own initializer, if it has one.
class Initializer {
 public:
  Initializer(const Model& model, const PlanSettings& settings, Resources& resources,
              std::function<void(const Finding&)> warn);

  // Without `search`, only the checkpoint is used.
  void InitializeFor(const Flow& flow, bool search);

  // Runs one node, with those of the session's feeds that it needs.
  void RunNode(const std::string& name, const std::vector<std::string>& inputs, std::span<const Tensor> feeds);

 private:
  // Nodes that may initialize state. Faults in them matter only once they are chosen to run.
  struct Source {
    Flow flow;
    Findings findings;
    std::map<std::string, StateUse> uses;
    std::map<int, size_t> target_ranks;  // From a target to its place among them.
  };
  using Job = std::pair<const Source*, int>;

  const Source& SourceFor(std::optional<Source>& source, const std::vector<std::string>& targets);
  const Source& AllAssignments();
  std::vector<Job> RestoreJobs(const std::string& name);
  std::optional<Job> FindInitializer(const std::string& name, const FlowNode& holder);
  void Initialize(const std::string& name, const FlowNode& holder, bool search, int depth);
  void Restore(const std::string& name, const std::string& key, DType dtype);
  std::span<const int> InitSteps(const std::string& name) const;
  bool NeedsOwnInitializer(const std::string& name, const FlowNode& holder);
  void ChooseInitSteps(const Flow& user, std::set<std::string>& seen, std::vector<int>& steps, int depth);
  void WarnIfRandom(const Flow& slice, const std::string& name) const;
  void RunSlice(const Source& source, Flow slice, int depth);
  void RunJob(Job job, const std::string& name, int depth);
  void Execute(Flow flow, std::span<const Tensor> feeds);

  const Model& model_;
  PlanSettings settings_;
  Resources& resources_;
  std::function<void(const Finding&)> warn_;
  std::map<std::string, const SavedVariable*> saved_;  // By resource name.
  std::optional<Source> restore_op_;
  std::optional<Source> init_ops_;
  std::optional<Source> assignments_;
  std::set<std::string> started_;
  std::set<Job> finished_jobs_;
};

// Makes constants of the variables that the flow never changes, and readies the others for it.
void FixVariables(Flow& flow, const Resources& resources);

}  // namespace tensorctl
