#include "lib/export/canonical.h"

#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/analysis/state_use.h"
#include "lib/base/subnormals.h"
#include "lib/runtime/initialize.h"

namespace tensorctl::exporter {
namespace {

constexpr int kMostRounds = 8;  // No expansion is spelt in ops that need more.

bool Propagates(Flow flow, std::span<const TensorInfo> inputs, const Environment& environment) {
  Findings findings;
  PropagateShapes(flow, inputs, environment, findings);
  return std::ranges::none_of(findings, [](const Finding& finding) { return finding.severity == Severity::kError; });
}

// Both formats need every input's rank. Where the model states none, it is the only one that fits the ops, or else 0 if
// that fits, as for a rate of dropout.
std::vector<Refusal> SettleRanks(const Flow& flow, std::span<const Endpoint> names, std::vector<TensorInfo>& inputs,
                                 const Environment& environment, const Warn& warn) {
  constexpr int kHighestTried = 6;
  std::vector<Refusal> refusals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape.has_rank()) continue;
    std::vector<int> ranks;
    for (int rank = 0; rank <= kHighestTried && (ranks.empty() || ranks[0] > 0); ++rank) {
      inputs[i].shape = Shape::OfRank(rank);
      if (Propagates(flow, inputs, environment)) ranks.push_back(rank);
    }
    inputs[i].shape = ranks.size() == 1 ? Shape::OfRank(ranks[0]) : Shape::Unknown();
    const std::string& name = names[i].name;
    if (ranks.size() != 1) {
      refusals.push_back({name, "input", fmt::format("its rank is not known; give it as in --shape '{}=?x10'", name)});
    } else if (ranks[0] == 0) {
      warn(
          fmt::format("the model states no rank for {}, so it is written as a scalar; --shape gives it another", name));
    }
  }
  return refusals;
}

}  // namespace

CanonicalFlow::CanonicalFlow(const Model& model, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
                             const Target& target, const PassOptions& passes, const Warn& warn)
    : target_(target), passes_(passes), outputs_(outputs.begin(), outputs.end()) {
  const SubnormalMode mode(true);
  Findings findings;
  stated_ = BuildModelFlow(model, {TensorsOf(inputs), TensorsOf(outputs)}, findings);
  ReportMissingFeeds(stated_, findings);
  RefuseMissingOps(findings);
  ThrowIfErrors(findings);
  std::vector<TensorInfo> declared = DeclaredInputs(stated_);
  if (const auto refusals = SettleRanks(stated_, inputs, declared, environment_, warn); !refusals.empty())
    Refuse(refusals);

  const std::map<std::string, StateUse> uses = FindStateUses(stated_);
  if (!uses.empty()) tables_ = TablesOf(model);
  std::erase_if(tables_,
                [&](const auto& table) { return !uses.contains(table.first) || uses.at(table.first).may_change(); });

  flow_ = stated_;
  Simplify(flow_, declared);
  PropagateShapes(stated_, declared, environment_, findings);
  for (const FlowNode& node : stated_.nodes) sources_[node.name] = node.name;
  while (rounds_.empty() || (rounds_.back().has_expanded && std::ssize(rounds_) < kMostRounds)) {
    const int round = static_cast<int>(rounds_.size());
    Rebuilt& rebuilt = rounds_.emplace_back();
    RebuildFlow(flow_, target, round, rebuilt);
    std::map<std::string, std::string> sources;
    for (const auto& [name, source] : rebuilt.sources) sources[name] = sources_[flow_.nodes[source].name];
    sources_ = std::move(sources);
    findings.clear();
    flow_ = BuildFlow(rebuilt.model.graph, rebuilt.request, findings);
    ThrowIfErrors(findings);
    Simplify(flow_, declared);
  }
}

void CanonicalFlow::Simplify(Flow& flow, std::span<const TensorInfo> inputs) const {
  Findings findings;
  PropagateShapes(flow, inputs, environment_, findings, Folding::kAll);
  ThrowIfErrors(findings);
  RunPasses(flow, Stage::kPortable, {kExporting, environment_, passes_});
}

// Without them nothing can be inferred, so the other nodes are judged by their ops alone.
void CanonicalFlow::RefuseMissingOps(const Findings& findings) const {
  std::vector<Refusal> refusals;
  for (const FlowNode& node : stated_.nodes) {
    if (node.Is(ops::kUniformQuantize, ops::kUniformDequantize))
      FailUnsupported(
          "it is quantized already, and no export would round as it does; convert the float model that it was made "
          "from");
    if (node.op == nullptr) refusals.push_back({node.name, node.stated_op(), "tensorctl lacks this op", node.name});
  }
  if (!refusals.empty() && std::ranges::none_of(findings, BreaksEdges)) Refuse(std::move(refusals));
}

void CanonicalFlow::Refuse(std::vector<Refusal> refusals) const {
  std::map<std::string_view, int> numbers;
  for (int i = 0; i < std::ssize(stated_.nodes); ++i) numbers[stated_.nodes[i].name] = i;
  std::vector<int> refused;
  for (Refusal& refusal : refusals) {
    const auto source = sources_.find(refusal.outermost);
    const auto number = numbers.find(source != sources_.end() ? source->second : refusal.outermost);
    if (number == numbers.end()) continue;
    refused.push_back(number->second);
    const FlowNode& stated = stated_.nodes[number->second];
    if (refusal.node != refusal.outermost || !stated.bodies.empty()) continue;
    refusal.node = stated.name;
    refusal.op = stated.stated_op();
  }
  FailRefused(target_.name(), refusals, refused.size() == refusals.size() ? CutAround(stated_, refused, outputs_) : "");
}

}  // namespace tensorctl::exporter
