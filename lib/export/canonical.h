// From a frozen model to a flow that a target can be given: the portable passes and the expansions take turns until
// neither has more to do.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "lib/convert/rewrites.h"
#include "lib/export/rebuild.h"
#include "lib/export/refusals.h"
#include "lib/ops/core/environment.h"

namespace tensorctl::exporter {

// The model and the target must outlive it.
class CanonicalFlow {
 public:
  CanonicalFlow(const Model& model, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
                const Target& target, const PassOptions& passes, const Warn& warn);
  CanonicalFlow(const CanonicalFlow&) = delete;

  const Flow& flow() const { return flow_; }
  const std::map<std::string, TableEntries>& tables() const { return tables_; }

  // Lists them, with the flags that would cut them off.
  [[noreturn]] void Refuse(std::vector<Refusal> refusals) const;

 private:
  void RefuseBeforePasses(const Findings& findings) const;
  void RunRound(std::span<const TensorInfo> inputs);
  void Simplify(Flow& flow, std::span<const TensorInfo> inputs) const;

  const Target& target_;
  const PassOptions& passes_;
  const std::vector<Endpoint> outputs_;
  const Environment environment_;
  Flow stated_;  // With the model's own nodes and names.
  Flow flow_;
  std::deque<Rebuilt> rounds_;
  std::map<std::string, std::string> sources_;  // From the names in the last round to those of `stated_`.
  std::map<std::string, TableEntries> tables_;
};

}  // namespace tensorctl::exporter
