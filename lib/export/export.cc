#include "lib/export/export.h"

#include <algorithm>
#include <set>

#include "lib/export/canonical.h"
#include "lib/export/onnx/onnx_target.h"
#include "lib/export/quantize/measure.h"
#include "lib/export/tflite/tflite_target.h"
#include "lib/runtime/initialize.h"

namespace tensorctl::exporter {
namespace {

constexpr size_t kMostMeasuredSamples = 32;

uint64_t SizeOf(const EncodedModel& encoded) { return encoded.file.size() + encoded.external.size(); }

bool HasNode(const TargetModel& model, FunctionRef<bool(const TargetNode&)> fits) {
  return std::ranges::any_of(model.graphs,
                             [&](const TargetGraph& graph) { return std::ranges::any_of(graph.nodes, fits); });
}

// In ONNX a name is a tensor, so an input and an output can share one only by being the same.
void NameEnds(TargetModel& model, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
              bool are_names_tensors) {
  for (size_t k = 0; k < outputs.size() && are_names_tensors; ++k) {
    const auto input = std::ranges::find(inputs, outputs[k].name, &Endpoint::name);
    if (input == inputs.end()) continue;
    if (input->tensor != outputs[k].tensor)
      FailUnsupported("{} names an input and an output, which ONNX keeps apart; name the output as --fetch {}",
                      input->name, outputs[k].tensor);
    model.graphs[0].outputs[k] = model.graphs[0].inputs[input - inputs.begin()];
  }
  PruneModel(model);
  NameTensors(model);
}

}  // namespace

Model FreezeForExport(const Names& original, Conversion conversion) {
  conversion.warn = [](const std::string& /*warning*/) {};  // They are of state and files, which are refused later.
  try {
    return Convert(original, conversion);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    Findings findings;
    const Flow flow = BuildModelFlow(
        original.model(),
        {.outputs = TensorsOf(conversion.outputs.empty() ? original.Outputs({}) : conversion.outputs)}, findings);
    const auto is_about_state = [](const FlowNode& node) {
      return node.op != nullptr &&
             (node.op->has(kWritesState) || node.Is(ops::kVarIsInitializedOp, ops::kIsVariableInitialized));
    };
    const auto node = std::ranges::find_if(flow.nodes, is_about_state);
    if (node == flow.nodes.end() || original.model().checkpoint || !original.model().restore_op.empty()) throw;
    FailUnsupported("{} ({}) sets or tests a variable as the model runs, and the file would keep no state", node->name,
                    node->stated_op());
  }
}

Export::Export(const Model& frozen, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
               const ExportOptions& options)
    : target_(options.format == ExportFormat::kOnnx ? MakeOnnxTarget(options.opset) : MakeTfliteTarget()) {
  Require(!outputs.empty(), "it has no obvious output; name one with --fetch");
  target_->keeps_fake_quantization = options.precision == Precision::kInt8;
  target_->largest_inline_weights = options.largest_inline_weights.value_or(target_->largest_inline_weights);
  const CanonicalFlow canonical(frozen, inputs, outputs, *target_, options.passes, options.warn);
  Lowering lowering{*target_, canonical.tables()};
  TargetModel& model = lowering.model;
  for (const Endpoint& input : inputs) model.input_names.push_back(input.name);
  for (const Endpoint& output : outputs) model.output_names.push_back(output.name);
  LowerModel(lowering, canonical.flow());
  if (!lowering.refusals.empty()) canonical.Refuse(std::move(lowering.refusals));
  NameEnds(model, inputs, outputs, options.format == ExportFormat::kOnnx);
  encoded_ = target_->Encode(model, options.external_name);
  if (options.precision != Precision::kFloat32) Quantize(model, options);
  for (const TargetGraph& graph : model.graphs) node_count_ += std::ssize(graph.nodes);
}

Export::~Export() = default;

void Export::Quantize(TargetModel& model, const ExportOptions& options) {
  for (const std::string& scope : options.float_scopes) {
    if (!HasNode(model, [&](const TargetNode& node) { return LiesInScope(node.origin, scope); }))
      Fail("--keep-float {}: no node that is written lies in that scope; `inspect --scopes` lists them", scope);
  }
  const bool is_int8 = options.precision == Precision::kInt8;
  if (is_int8 && !options.calibration &&
      !HasNode(model, [&](const TargetNode& node) { return target_->IsConversion(node); }))
    Fail(ErrorKind::kUsage, "--quantize int8 needs --calibrate, since the model has no ranges from training");
  QuantizationReport& report = report_.emplace(QuantizationReport{SizeOf(encoded_)});
  const TargetModel floats = model;
  ReadBack exact{floats, target_->Decode(std::move(encoded_))};

  std::vector<Sample> samples;
  const auto next = [&] {
    std::optional<Sample> sample = options.calibration();
    if (sample && samples.size() < kMostMeasuredSamples) samples.push_back(*sample);
    report.calibration_samples += sample && is_int8 ? 1 : 0;
    return sample;
  };
  QuantizeRequest request{options.precision, options.float_scopes};
  if (options.calibration && is_int8) request.ranges = MeasureRanges(exact, next);
  while (options.calibration && !is_int8 && samples.size() < kMostMeasuredSamples && next()) {
  }
  Require(!options.calibration || !samples.empty(), "--calibrate gave no item that the model can take");
  if (samples.empty() && options.example) samples.push_back(*options.example);

  QuantizeSummary summary = QuantizeModel(model, *target_, request);
  encoded_ = target_->Encode(model, options.external_name);
  report.bytes = SizeOf(encoded_);
  report.integer_count = summary.integer_count;
  report.float_ops = std::move(summary.float_ops);
  report.measured_samples = std::ssize(samples);
  if (!samples.empty()) report.errors = MeasureErrors(exact, {model, ReadWritten()}, summary.nodes, samples);
  unquantized_ = std::move(exact.model);
}

Model Export::ReadWritten() const { return target_->Decode(encoded_); }
Model Export::ReadUnquantized() const { return unquantized_ ? *unquantized_ : ReadWritten(); }

}  // namespace tensorctl::exporter
