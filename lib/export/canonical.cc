#include "lib/export/canonical.h"

#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/analysis/state_use.h"
#include "lib/base/subnormals.h"
#include "lib/export/input_ranks.h"
#include "lib/runtime/initialize.h"

namespace tensorctl::exporter {
namespace {

constexpr int kMostRounds = 8;  // No expansion is spelt in ops that need more.

// Where TensorFlow promises no one answer, the file would have ours, or the runtime's.
std::string_view OpenChoiceOf(const Flow& flow, int index) {
  const FlowNode& node = flow.nodes[index];
  if (node.is_broken) return "";
  if (node.Is(ops::kSvd) && node.attrs.Bool("compute_uv"))
    return "the signs of its vectors could differ from TensorFlow's";
  const bool is_output = std::ranges::count(flow.outputs, index, &Port::node) > 0;
  return node.Is(ops::kTopK, ops::kTopKV2) && !node.attrs.Bool("sorted") && is_output
             ? "it is unsorted, so its order could differ from TensorFlow's"
             : "";
}

}  // namespace

CanonicalFlow::CanonicalFlow(const Model& model, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
                             const Target& target, const PassOptions& passes, const Warn& warn)
    : target_(target), passes_(passes), outputs_(outputs.begin(), outputs.end()) {
  const SubnormalMode mode(true);
  Findings findings;
  stated_ = BuildModelFlow(model, {TensorsOf(inputs), TensorsOf(outputs)}, findings);
  ReportMissingFeeds(stated_, findings);
  RefuseBeforePasses(findings);
  ThrowIfErrors(findings);
  std::vector<TensorInfo> declared = DeclaredInputs(stated_);
  if (const auto refusals = SettleInputRanks(stated_, inputs, declared, environment_, warn); !refusals.empty())
    Refuse(refusals);

  const std::map<std::string, StateUse> uses = FindStateUses(stated_);
  if (!uses.empty()) tables_ = TablesOf(model);
  std::erase_if(tables_,
                [&](const auto& table) { return !uses.contains(table.first) || uses.at(table.first).may_change(); });

  flow_ = stated_;
  Simplify(flow_, declared);
  PropagateShapes(stated_, declared, environment_, findings);
  for (const FlowNode& node : stated_.nodes) sources_[node.name] = node.name;
  try {
    while (rounds_.empty() || (rounds_.back().has_expanded && std::ssize(rounds_) < kMostRounds)) RunRound(declared);
  } catch (const Error& error) {
    // The model itself has passed, so the fault is in what was made of it: an update of an empty list, say.
    if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kUnsupported) throw;
    FailUnsupported("it cannot be written as {}: {}", target.name(), error.what());
  }
}

void CanonicalFlow::RunRound(std::span<const TensorInfo> inputs) {
  const int round = static_cast<int>(rounds_.size());
  Rebuilt& rebuilt = rounds_.emplace_back();
  RebuildFlow(flow_, target_, round, rebuilt);
  std::map<std::string, std::string> sources;
  for (const auto& [name, source] : rebuilt.sources) sources[name] = sources_[flow_.nodes[source].name];
  sources_ = std::move(sources);
  Findings findings;
  flow_ = BuildFlow(rebuilt.model.graph, rebuilt.request, findings);
  ThrowIfErrors(findings);
  Simplify(flow_, inputs);
}

void CanonicalFlow::Simplify(Flow& flow, std::span<const TensorInfo> inputs) const {
  Findings findings;
  PropagateShapes(flow, inputs, environment_, findings, Folding::kAll);
  // A run may never get to a fault in a branch, but a file has to have every branch.
  if (std::ranges::any_of(flow.nodes, [](const FlowNode& node) { return node.Is(OpRole::kSwitch, OpRole::kBranch); })) {
    for (Finding& finding : findings) finding.kind = ErrorKind::kUnsupported;
  }
  ThrowIfErrors(findings);
  RunPasses(flow, Stage::kPortable, {kExporting, environment_, passes_});
}

// What would stop inference, or be folded before a target sees it.
void CanonicalFlow::RefuseBeforePasses(const Findings& findings) const {
  std::vector<Refusal> refusals;
  for (int i = 0; i < std::ssize(stated_.nodes); ++i) {
    const FlowNode& node = stated_.nodes[i];
    if (const std::string_view choice = OpenChoiceOf(stated_, i); !choice.empty())
      refusals.push_back({node.name, node.stated_op(), std::string(choice), node.name});
    if (node.Is(ops::kUniformQuantize, ops::kUniformDequantize))
      FailUnsupported(
          "it is quantized already, and no export would round as it does; convert the float model that it was made "
          "from, or write this one as .pb or a SavedModel");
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
    if (refusal.node != refusal.outermost || refusal.op == "output" || !stated.bodies.empty()) continue;
    refusal.node = stated.name;
    refusal.op = stated.stated_op();
  }
  FailRefused(target_.name(), refusals, refused.size() == refusals.size() ? CutAround(stated_, refused, outputs_) : "");
}

}  // namespace tensorctl::exporter
