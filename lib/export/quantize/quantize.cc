// A float tensor keeps its id and its name, and whoever still needs it gets it from a conversion. Those that nobody
// needs are pruned.
#include "lib/export/quantize/quantize.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/export/quantize/integer_plan.h"
#include "lib/export/quantize/scales.h"

namespace tensorctl::exporter {
namespace {

// Narrowed constants, which all graphs share: by the float one and the axis of its channels.
using NarrowedWeights = std::map<std::pair<TensorId, int>, TensorId>;

class GraphQuantizer {
 public:
  GraphQuantizer(TargetModel& model, TargetGraph& graph, const Target& target, const QuantizeRequest& request,
                 NarrowedWeights& weights)
      : model_(model),
        graph_(graph),
        target_(target),
        request_(request),
        weights_(weights),
        plan_(PlanIntegers(model, graph, target, request)) {}

  QuantizeSummary Run() {
    std::vector<TargetNode> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i) {
      TargetNode& node = nodes[i];
      if (request_.precision == Precision::kFloat16) {
        HalveWeights(std::move(node));
      } else if (target_.IsConversion(node)) {
        KeepConversion(std::move(node));
      } else if (plan_.is_integer[i]) {
        MakeInteger(std::move(node), plan_.forms[i]);
      } else {
        NarrowWeights(std::move(node), plan_.forms[i]);
      }
    }
    return std::move(summary_);
  }

 private:
  TargetTensor& tensor(TensorId id) { return model_.tensors[id]; }

  TensorId AddLike(TensorId id, std::string_view suffix, DType dtype, Quantization quantization = {},
                   Tensor value = {}) {
    return model_.Add({fmt::format("{}/{}", tensor(id).name, suffix), dtype, tensor(id).shape, std::move(value),
                       std::move(quantization)});
  }

  TensorId Convert(TensorId from, TensorId to) {
    graph_.nodes.push_back(target_.Conversion(model_, from, to));
    return to;
  }

  TensorId FloatsOf(TensorId narrow) {
    if (const auto found = floats_.find(narrow); found != floats_.end()) return found->second;
    return floats_[narrow] = Convert(narrow, AddLike(narrow, "float32", DType::kFloat32));
  }

  TensorId Operand(TensorId integers) { return target_.has_integer_ops() ? integers : FloatsOf(integers); }

  TensorId QuantizedConstant(TensorId id, const Quantization& quantization, DType dtype) {
    return AddLike(id, ToString(dtype), dtype, quantization, Quantize(tensor(id).value.Aligned(), quantization, dtype));
  }

  void Keep(TargetNode node, bool is_changed) {
    if (!node.outputs.empty() && tensor(node.outputs[0]).dtype == DType::kFloat32) {
      ++summary_.float_ops[node.op];
      if (is_changed) summary_.nodes.push_back({node.origin, node.op, node.outputs[0], node.outputs[0]});
    }
    graph_.nodes.push_back(std::move(node));
  }

  // A weight that float16 cannot hold stays as it is, and so do the sizes and scales that steer an op.
  void HalveWeights(TargetNode node) {
    constexpr int64_t kFewest = 16;
    constexpr float kLargestHalf = 65504;
    const bool is_kept = std::ranges::any_of(request_.float_scopes,
                                             [&](const std::string& scope) { return LiesInScope(node.origin, scope); });
    bool is_changed = false;
    for (TensorId& input : node.inputs) {
      if (is_kept || input == kAbsent || !tensor(input).value || tensor(input).dtype != DType::kFloat32 ||
          tensor(input).value.size() < kFewest)
        continue;
      if (const Range range = Range::Of(tensor(input).value); std::max(-range.lowest, range.highest) > kLargestHalf)
        continue;
      const auto [half, is_new] = weights_.try_emplace({input, 0});
      if (is_new)
        half->second =
            AddLike(input, "float16", DType::kFloat16, {}, Cast(tensor(input).value.Aligned(), DType::kFloat16));
      input = FloatsOf(half->second);
      is_changed = true;
    }
    Keep(std::move(node), is_changed);
  }

  void NarrowWeights(TargetNode node, const IntegerForm& form) {
    int64_t count = 0;
    for (const int k : form.weights) {
      const TargetTensor& weights = tensor(node.inputs[k]);
      const Range range = weights.dtype == DType::kFloat32 ? Range::Of(weights.value) : Range();
      if (!std::isfinite(range.highest - range.lowest)) return Keep(std::move(node), false);
      count += weights.value.size();
    }
    if (count < kFewestNarrowedWeights) return Keep(std::move(node), false);
    for (const int k : form.weights) {
      const TensorId id = node.inputs[k];
      const auto [narrow, is_new] = weights_.try_emplace({id, form.channel_axis});
      if (is_new)
        narrow->second =
            QuantizedConstant(id, SymmetricQuantization(tensor(id).value, form.channel_axis), DType::kInt8);
      node.inputs[k] = form.is_hybrid ? narrow->second : FloatsOf(narrow->second);
    }
    Keep(std::move(node), true);
  }

  // One that quantization-aware training left.
  void KeepConversion(TargetNode node) {
    const TensorId from = node.inputs[0];
    const TensorId to = node.outputs[0];
    if (!tensor(to).quantization) {
      integers_[to] = from;
      floats_[from] = to;
    }
    if (!integers_.contains(from) || integers_[from] != to) graph_.nodes.push_back(std::move(node));
  }

  Quantization Covering(const Range& range) const { return AsymmetricQuantization(range, bytes_); }

  // With that quantization if one is given, and else with the one that it has, or that its range gives.
  TensorId IntegersOf(TensorId id, const Quantization& wanted = {}) {
    if (const Tensor value = tensor(id).value)
      return QuantizedConstant(id, wanted ? wanted : Covering(Range::Of(value)), bytes_);
    const auto known = integers_.find(id);
    if (known == integers_.end())
      return integers_[id] =
                 Convert(id, AddLike(id, "quantized", bytes_, wanted ? wanted : Covering(plan_.ranges.at(id))));
    if (!wanted || tensor(known->second).quantization == wanted) return known->second;
    return Convert(Operand(known->second), AddLike(id, "requantized", bytes_, wanted));
  }

  // The sums have the product of the two scales, in which the bias must fit 32 bits. Returns the largest such product.
  float QuantizeLayer(TargetNode& node, const IntegerForm& form, float input_scale) {
    const TensorId weights = node.inputs[form.weights[0]];
    std::vector<float> least;
    const Tensor bias = form.bias >= 0 ? tensor(node.inputs[form.bias]).value.Aligned() : Tensor();
    for (int64_t c = 0; bias && c < bias.size(); ++c)
      least.push_back(std::abs(bias.data<float>()[c]) / (input_scale * 0x1p30F));
    Quantization quantization = SymmetricQuantization(tensor(weights).value, form.channel_axis, least);
    std::ranges::fill(quantization.zero_points, IntegerRangeOf(bytes_).lowest + 128);
    node.inputs[form.weights[0]] = Operand(QuantizedConstant(weights, quantization, bytes_));
    std::ranges::fill(quantization.zero_points, 0);
    for (float& scale : quantization.scales) scale *= input_scale;
    quantization.axis = 0;
    if (bias) node.inputs[form.bias] = Operand(QuantizedConstant(node.inputs[form.bias], quantization, DType::kInt32));
    return std::ranges::max(quantization.scales);
  }

  Quantization PlannedFor(TensorId id) {
    return plan_.pinned.contains(id) ? tensor(plan_.pinned[id]).quantization : Covering(plan_.ranges.at(id));
  }

  void MakeInteger(TargetNode node, const IntegerForm& form) {
    const bool joins = form.kind == IntegerForm::kMoving && form.activations.size() > 1;
    Quantization result = joins ? PlannedFor(node.outputs[0]) : form.fixed;
    float input_scale = 0;
    for (const int k : form.activations) {
      if (plan_.clamped.contains(node.inputs[k])) continue;
      const TensorId integers = IntegersOf(node.inputs[k], joins ? result : Quantization());
      if (form.kind == IntegerForm::kMoving) result = tensor(integers).quantization;
      input_scale = std::max(input_scale, tensor(integers).quantization.scale());
      node.inputs[k] = Operand(integers);
    }
    if (!form.weights.empty()) input_scale = QuantizeLayer(node, form, input_scale);
    ++summary_.integer_count;
    if (plan_.clamped.contains(node.outputs[0])) {
      unclamped_[node.outputs[0]] = {node.origin, node.op};
      return graph_.nodes.push_back(std::move(node));
    }
    if (!result) {
      result = PlannedFor(node.outputs[0]);
      // Kernels scale their sums up by less than 256. A result that is all but 0 would ask for more.
      if (form.is_layer || form.is_sum) result.scales[0] = std::max(result.scales[0], input_scale / 128);
    }
    QuantizeResults(std::move(node), result, form.kind != IntegerForm::kMoving);
  }

  void QuantizeResults(TargetNode node, const Quantization& quantization, bool loses) {
    const TensorIds results = node.outputs;
    for (TensorId& output : node.outputs) {
      const bool is_pinned = plan_.pinned.contains(output) && tensor(plan_.pinned[output]).quantization == quantization;
      const TensorId integers = integers_[output] =
          is_pinned ? plan_.pinned[output] : AddLike(output, "quantized", bytes_, quantization);
      output = target_.has_integer_ops() ? integers : AddLike(output, "unrounded", DType::kFloat32);
    }
    const auto layer = unclamped_.find(node.inputs[0]);
    const auto [origin, op] = layer != unclamped_.end() ? layer->second : std::pair(node.origin, node.op);
    // A range from training clamps the float model too, but after this node.
    if (loses && !plan_.pinned.contains(results[0]))
      summary_.nodes.push_back({origin, op, results[0], integers_[results[0]]});
    const TensorIds computed = graph_.nodes.emplace_back(std::move(node)).outputs;
    for (size_t k = 0; k < results.size(); ++k) {
      const TensorId integers = integers_[results[k]];
      if (computed[k] != integers) Convert(computed[k], integers);
      floats_[integers] = Convert(integers, results[k]);
    }
  }

  TargetModel& model_;
  TargetGraph& graph_;
  const Target& target_;
  const QuantizeRequest& request_;
  const DType bytes_ = target_.byte_type();
  NarrowedWeights& weights_;
  IntegerPlan plan_;
  std::map<TensorId, TensorId> integers_;  // From a float tensor to its integers.
  std::map<TensorId, TensorId> floats_;    // And back.
  // By its result, the origin and op of a layer that is reported together with its ReLU.
  std::map<TensorId, std::pair<std::string, std::string>> unclamped_;
  QuantizeSummary summary_;
};

}  // namespace

QuantizeSummary QuantizeModel(TargetModel& model, const Target& target, const QuantizeRequest& request) {
  NarrowedWeights weights;
  QuantizeSummary summary = GraphQuantizer(model, model.graphs[0], target, request, weights).Run();
  // Nothing has been measured inside loops and branches.
  const QuantizeRequest inner{std::min(request.precision, Precision::kInt8Weights), request.float_scopes};
  for (size_t graph = 1; graph < model.graphs.size(); ++graph) {
    for (const auto& [op, count] : GraphQuantizer(model, model.graphs[graph], target, inner, weights).Run().float_ops)
      summary.float_ops[op] += count;
  }
  PruneModel(model);
  NameTensors(model);
  return summary;
}

bool LiesInScope(std::string_view name, std::string_view scope) {
  for (size_t at = name.find(scope); at != std::string_view::npos; at = name.find(scope, at + 1)) {
    const size_t end = at + scope.size();
    if ((at == 0 || name[at - 1] == '/') && (end == name.size() || name[end] == '/')) return true;
  }
  return false;
}

}  // namespace tensorctl::exporter
