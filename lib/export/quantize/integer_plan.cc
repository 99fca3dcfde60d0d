#include "lib/export/quantize/integer_plan.h"

#include <algorithm>
#include <cmath>

namespace tensorctl::exporter {
namespace {

bool IsFinite(const Range& range) { return std::isfinite(range.highest - range.lowest); }

class IntegerPlanner {
 public:
  IntegerPlanner(const TargetModel& model, const TargetGraph& graph, const Target& target,
                 const QuantizeRequest& request)
      : model_(model), graph_(graph), target_(target), request_(request), uses_(CountUses(model)) {
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      const TargetNode& node = graph.nodes[i];
      const bool is_kept = std::ranges::any_of(
          request.float_scopes, [&](const std::string& scope) { return LiesInScope(node.origin, scope); });
      const IntegerForm form = target.IntegerFormOf(model, node);
      plan_.forms.push_back(is_kept && !HandsIntegersOn(node, form) ? IntegerForm() : form);
      for (const TensorId input : node.inputs) readers_.emplace(input, i);
      if (target.IsConversion(node) && model.tensors[node.outputs[0]].quantization && uses_[node.inputs[0]] == 1)
        plan_.pinned[node.inputs[0]] = node.outputs[0];
    }
    plan_.ranges = request.ranges;
    std::erase_if(plan_.ranges, [](const auto& entry) { return !IsFinite(entry.second); });
    plan_.is_integer.resize(graph.nodes.size());
  }

  // Integers spread from the layers to what follows them, and then back to what only serves them. Arithmetic that has
  // nothing to do with a layer, such as that of sizes, stays float.
  IntegerPlan Plan() && {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const TargetNode& node = graph_.nodes[i];
      const IntegerForm& form = plan_.forms[i];
      ForgetMaskedRange(node, form);
      const bool follows =
          std::ranges::any_of(form.activations, [&](int k) { return integers_.contains(node.inputs[k]); });
      plan_.is_integer[i] = IsEmbedding(node, form) || (follows && HandsIntegersOn(node, form)) ||
                            (request_.precision == Precision::kInt8 && (form.is_layer || follows) && IsPossible(i));
      if (plan_.is_integer[i] || target_.IsConversion(node)) integers_.insert(node.outputs.begin(), node.outputs.end());
      if (plan_.is_integer[i] && IsClamped(i)) plan_.clamped.insert(node.outputs[0]);
    }
    for (size_t i = graph_.nodes.size(); i-- > 0 && request_.precision == Precision::kInt8;) {
      if (!plan_.is_integer[i] && IsPossible(i)) plan_.is_integer[i] = OnlyServesIntegers(graph_.nodes[i]);
    }
    ShareRanges();
    return std::move(plan_);
  }

 private:
  // It loses nothing. ONNX Runtime would move the conversions past it anyway, and aborts if a loop then reads the
  // result.
  bool HandsIntegersOn(const TargetNode& node, const IntegerForm& form) const {
    return !target_.has_integer_ops() && form.kind == IntegerForm::kMoving && form.activations.size() == 1 &&
           !model_.tensors[node.inputs[0]].value;
  }

  bool IsEmbedding(const TargetNode& node, const IntegerForm& form) const {
    if (form.kind != IntegerForm::kMoving || form.activations.size() != 1) return false;
    const Tensor& table = model_.tensors[node.inputs[form.activations[0]]].value;
    return table && table.dtype() == DType::kFloat32 && table.size() >= kFewestNarrowedWeights &&
           IsFinite(Range::Of(table));
  }

  // Where a mask adds a huge number to scores, one step would be more than all their differences.
  void ForgetMaskedRange(const TargetNode& node, const IntegerForm& form) {
    if (!form.is_sum || !plan_.ranges.contains(node.outputs[0])) return;
    const Range& sum = plan_.ranges[node.outputs[0]];
    const auto vanishes = [&](int k) {
      const auto term = plan_.ranges.find(node.inputs[k]);
      return term != plan_.ranges.end() && integers_.contains(node.inputs[k]) && sum.lowest < -1e3F &&
             (term->second.highest - term->second.lowest) * 64 < sum.highest - sum.lowest;
    };
    if (std::ranges::any_of(form.activations, vanishes)) plan_.ranges.erase(node.outputs[0]);
  }

  bool HasScale(TensorId id) const {
    const TargetTensor& tensor = model_.tensors[id];
    if (tensor.dtype != DType::kFloat32) return false;
    if (tensor.value) return IsFinite(Range::Of(tensor.value));
    return plan_.ranges.contains(id) || integers_.contains(id) || plan_.pinned.contains(id);
  }

  // The ReLU that is the only reader of the node's result, if the runtime would fuse it.
  const TargetNode* ClampAfter(size_t index) const {
    if (!plan_.forms[index].absorbs_clamp || uses_[graph_.nodes[index].outputs[0]] != 1) return nullptr;
    const auto reader = readers_.find(graph_.nodes[index].outputs[0]);
    return reader != readers_.end() && plan_.forms[reader->second].is_clamp ? &graph_.nodes[reader->second] : nullptr;
  }

  bool IsClamped(size_t index) const { return ClampAfter(index) != nullptr && HasScale(ClampAfter(index)->outputs[0]); }

  bool IsPossible(size_t index) const {
    const TargetNode& node = graph_.nodes[index];
    const IntegerForm& form = plan_.forms[index];
    const auto has_scale = [&](int k) { return k < 0 || HasScale(node.inputs[k]); };
    if (form.kind == IntegerForm::kNone || !std::ranges::all_of(form.activations, has_scale) ||
        !std::ranges::all_of(form.weights, has_scale) || !has_scale(form.bias))
      return false;
    const bool inherits =
        form.kind == IntegerForm::kFixed || (form.kind == IntegerForm::kMoving && form.activations.size() == 1);
    return inherits || IsClamped(index) || std::ranges::all_of(node.outputs, [&](TensorId id) { return HasScale(id); });
  }

  bool OnlyServesIntegers(const TargetNode& node) const {
    return std::ranges::all_of(node.outputs, [&](TensorId id) {
      const auto [first, last] = readers_.equal_range(id);
      return uses_[id] > 0 && std::count_if(first, last, [&](const auto& reader) {
                                return plan_.is_integer[reader.second];
                              }) == uses_[id];
    });
  }

  // What is joined must have one scale, and gets it where it is first made.
  void ShareRanges() {
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const TargetNode& node = graph_.nodes[i];
      if (!plan_.is_integer[i] || plan_.forms[i].kind != IntegerForm::kMoving) continue;
      Range whole;
      TensorIds members = node.outputs;
      for (const int k : plan_.forms[i].activations) members.push_back(node.inputs[k]);
      std::erase_if(members, [&](TensorId id) { return !plan_.ranges.contains(id); });
      for (const TensorId id : members) whole.Include(plan_.ranges[id]);
      for (const TensorId id : members) plan_.ranges[id] = whole;
    }
  }

  const TargetModel& model_;
  const TargetGraph& graph_;
  const Target& target_;
  const QuantizeRequest& request_;
  const std::vector<int> uses_;
  std::multimap<TensorId, int> readers_;
  std::set<TensorId> integers_;  // The float tensors that have an integer form.
  IntegerPlan plan_;
};

}  // namespace

IntegerPlan PlanIntegers(const TargetModel& model, const TargetGraph& graph, const Target& target,
                         const QuantizeRequest& request) {
  return IntegerPlanner(model, graph, target, request).Plan();
}

}  // namespace tensorctl::exporter
