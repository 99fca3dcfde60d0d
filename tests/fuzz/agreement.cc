#include "tests/fuzz/agreement.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <random>

#include "lib/base/cast.h"
#include "lib/base/compare.h"
#include "lib/base/elements.h"
#include "lib/ops/registry.h"
#include "lib/runtime/session.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

bool AllNodes(const Graph& graph, bool (*holds)(const Node&)) {
  return std::ranges::all_of(graph.nodes, holds) && std::ranges::all_of(graph.functions, [&](const Function& function) {
           return std::ranges::all_of(function.nodes, holds);
         });
}

// Infinite if an element is NaN.
double LargestMagnitude(const Tensor& tensor) {
  double largest = 0;
  if (!kInexactTypes.contains(tensor.dtype())) return largest;
  const Tensor wide = Cast(tensor.Aligned(), DType::kComplex128);
  for (const std::complex<double> value : wide.values<std::complex<double>>())
    largest = std::max(largest, std::isnan(std::abs(value)) ? HUGE_VAL : std::abs(value));
  return largest;
}

// Rewrites change the order of roundings, which beside huge numbers can change everything.
bool HasMildNumbers(const Node& node) {
  constexpr double kLargestMild = 1000;
  return std::ranges::all_of(node.attrs, [](const AttrMap::Entry& entry) {
    if (const auto* number = entry.second.get_if<float>()) return std::abs(*number) <= kLargestMild;
    const auto* constant = entry.second.get_if<std::shared_ptr<const Constant>>();
    return constant == nullptr || LargestMagnitude((*constant)->ToTensor()) <= kLargestMild;
  });
}

// A changed edge can leave a write and a read in no order.
bool NeedsNoOrder(const Node& node) {
  const OpDef* op = FindOp(node.op);
  return op == nullptr || !op->has(kWritesState);
}

// Empty if there is none to speak of.
std::string Difference(const Tensor& actual, const Tensor& expected) {
  const double scale = std::max(LargestMagnitude(expected), 1.0);
  if (kHandles.contains(expected.dtype()) || std::isinf(scale)) return "";
  const double share = kHalves.contains(expected.dtype()) ? 0.05 : 0.002;
  return Compare(actual, expected, {.absolute = share * scale}).description;
}

void Nudge(std::vector<Node>& nodes, std::minstd_rand& random) {
  for (Node& node : nodes) {
    if (node.op != "Const" || node.attrs.ConstantValue("value").dtype != DType::kFloat32) continue;
    Tensor value = node.attrs.ConstantValue("value").ToTensor().Clone();
    for (float& element : value.mutable_values<float>()) element *= random() % 2 == 0 ? 1 + 0x1p-18F : 1 - 0x1p-18F;
    node.attrs.Set("value", Constant::Of(value));
  }
}

}  // namespace

Agreement::Agreement(const Model& model, std::vector<std::string> outputs)
    : model_(model), outputs_(std::move(outputs)), results_(RunPlainly(model)) {}

std::vector<Tensor> Agreement::RunPlainly(const Model& model) const {
  std::vector<Tensor> results;
  Accepts([&] { results = Session(model, {.outputs = outputs_, .rewrite = false}).Run({}); });
  return results;
}

// Whether the result changes as much when only the last bits of the constants do.
bool Agreement::IsSensitive(size_t output) const {
  std::minstd_rand random(output);
  for (int trial = 0; trial < 8; ++trial) {
    Model nudged = model_;
    Nudge(nudged.graph.nodes, random);
    const std::vector<Tensor> results = RunPlainly(nudged);
    if (results.empty() || !Difference(results[output], results_[output]).empty()) return true;
  }
  return false;
}

void Agreement::Check(std::string_view way, FunctionRef<std::vector<Tensor>(bool rewrites)> compute) const {
  std::vector<Tensor> results;
  std::string refusal;
  Accepts([&] {
    try {
      results = compute(true);
    } catch (const Error& error) {
      // A rewrite may need more memory than the small limit here allows.
      if (error.kind() != ErrorKind::kResource) refusal = error.what();
      throw;
    }
  });
  if (results_.empty() || !AllNodes(model_.graph, NeedsNoOrder)) return;
  // Which feeds there are decides what is found early, so the same way is asked again.
  if (!refusal.empty() && Accepts([&] { compute(false); }))
    Fail(ErrorKind::kInternal, "{}, only the rewritten graph is refused: {}", way, refusal);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string difference = Difference(results[i], results_[i]);
    if (!difference.empty() && AllNodes(model_.graph, HasMildNumbers) && !IsSensitive(i))
      Fail(ErrorKind::kInternal, "{}, {} changes: {}", way, outputs_[i], difference);
  }
}

}  // namespace tensorctl
