#include "cli/export_flags.h"

#include <algorithm>
#include <filesystem>

#include "cli/console.h"
#include "cli/item_flags.h"
#include "lib/analysis/infer_tensors.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/export/quantize/report.h"
#include "lib/formats/onnx/schema.h"

namespace tensorctl::cli {
namespace {

exporter::Precision PrecisionNamed(const std::string& name) {
  using enum exporter::Precision;
  if (name != "float16" && name != "weights" && name != "int8" && !name.empty())
    Fail(ErrorKind::kUsage, "--quantize takes float16, weights or int8, not {}", name);
  return name.empty() ? kFloat32 : name == "float16" ? kFloat16 : name == "weights" ? kInt8Weights : kInt8;
}

// The items of --calibrate, as values for the inputs of the frozen model. One that cannot be read is passed over.
class CalibrationItems {
 public:
  CalibrationItems(const Names& names, const ConvertedEnds& ends, std::span<const std::string> sources,
                   const Preprocessing& preprocessing) {
    std::vector<Feed> feeds;
    ItemOptions options{preprocessing};
    std::vector<SourceArgument> arguments = AddItemFeeds(sources, names, ends.outputs, options, feeds);
    for (const Endpoint& input : ends.inputs) {
      const auto given = std::ranges::find(feeds, input.tensor, [](const Feed& feed) { return feed.input.tensor; });
      ordered_.push_back(given != feeds.end() ? *given : Feed{input});
    }
    runner_.emplace(names, ordered_, ends.outputs, SessionOptions{TensorsOf(ends.inputs), TensorsOf(ends.outputs)},
                    options);
    source_ = sources_.emplace(std::move(arguments), runner_->source_options()).Open();
  }

  std::optional<exporter::Sample> Next() {
    while (const std::optional<Item> item = source_->Next()) {
      ItemOutcome outcome;
      exporter::Sample sample;
      Attempt(outcome, [&] { sample = runner_->FeedsFor(*item); });
      if (outcome.error.empty()) return sample;
      PrintWarning("--calibrate passes over " + FailureText(*item, outcome.error));
    }
    return std::nullopt;
  }

 private:
  std::optional<Sources> sources_;
  std::unique_ptr<ItemSource> source_;
  std::vector<Feed> ordered_;
  std::optional<ItemRunner> runner_;
};

// The --feed values, and seeded ones for the rest. Nothing if those cannot be made up.
std::optional<exporter::Sample> ExampleFor(const ConvertedModel& model, const ConvertedEnds& ends) {
  std::vector<Feed> feeds;
  for (const Endpoint& input : ends.inputs) {
    const auto found = std::ranges::find_if(model.feeds, [&](const Feed& feed) {
      return model.conversion.Renamed(feed.input.name) == input.name ||
             model.conversion.Renamed(feed.input.tensor) == input.tensor;
    });
    feeds.push_back(found != model.feeds.end() ? *found : Feed{input});
  }
  try {
    return FeedValues(feeds, InferTensors(model.frozen.graph, TensorsOf(ends.inputs)), model.conversion.session.seed);
  } catch (const Error&) {
    if (!model.feeds.empty()) throw;
    return std::nullopt;
  }
}

// The weights first, so that a model never lacks them.
void WriteEncoded(const exporter::EncodedModel& encoded, const std::string& path) {
  if (!encoded.external.empty()) {
    if (path == "-")
      Fail(ErrorKind::kUsage, "its weights need a file of their own, so it cannot go to standard output");
    WriteFile(path + ".data", encoded.external);
    PrintNote(fmt::format("its weights are in {}.data, which must stay beside it", path));
  }
  WriteFile(path, encoded.file);
}

}  // namespace

void ExportFlags::Declare(Flags& flags) {
  flags.Integer("--opset", opset_, onnx::kOldestOpset, onnx::kNewestOpset, "The ONNX opset to write (default: 20)");
  flags.Switch("--external-data", has_external_data_,
               "Keep the weights outside the graph, as is done anyway past 2 GB");
  flags.Text("--quantize", "float16|weights|int8", precision_,
             "For ONNX and TFLite: weights as float16 or int8, or int8 activations too");
  flags.Repeated("--calibrate", "[NAME=]SOURCE", calibration_,
                 "With --quantize: typical items, as --each takes them, to find the ranges and the errors on");
  flags.Repeated("--keep-float", "SCOPE", float_scopes_, "With --quantize: leave this layer or scope in float32");
  flags.Switch("--json", json_, "With --quantize: print the report as JSON");
}

void ExportFlags::Check(ExportFormat format, const WriteOptions& output) const {
  PrecisionNamed(precision_);
  if (opset_ != 0 && format != ExportFormat::kOnnx) Fail(ErrorKind::kUsage, "--opset is for ONNX");
  if ((quantizes() || has_external_data_) && format == ExportFormat::kNone)
    Fail(ErrorKind::kUsage, "--quantize and --external-data are for ONNX and TFLite");
  if (!quantizes() && (!calibration_.empty() || !float_scopes_.empty() || json_))
    Fail(ErrorKind::kUsage, "--calibrate, --keep-float and --json need --quantize");
  if (json_ && output.path == "-") Fail(ErrorKind::kUsage, "--json and the model cannot both go to standard output");
}

bool ExportFlags::Run(const ConvertedModel& model, ExportFormat format, const WriteOptions& output,
                      const std::function<bool(const exporter::Export&)>& verify) const {
  const std::string& source = model.original.model().path;
  const Names names(model.frozen);
  const ConvertedEnds ends = At(source, [&] { return EndsOf(model.original, names, model.conversion); });
  exporter::ExportOptions options{.format = format,
                                  .opset = static_cast<int>(opset_),
                                  .precision = PrecisionNamed(precision_),
                                  .float_scopes = float_scopes_,
                                  .external_name = std::filesystem::path(output.path).filename().string() + ".data",
                                  .passes = model.conversion.session.passes,
                                  .warn = PrintWarning};
  if (has_external_data_) options.largest_inline_weights = 0;
  std::optional<CalibrationItems> items;
  if (!calibration_.empty()) {
    // It is opened only once the model has been found to fit the target.
    options.calibration = [&] {
      if (!items) items.emplace(names, ends, calibration_, model.tensors.preprocessing.Options());
      return items->Next();
    };
  } else if (quantizes()) {
    options.example = ExampleFor(model, ends);
  }
  const exporter::Export result =
      At(source, [&] { return exporter::Export(model.frozen, ends.inputs, ends.outputs, options); });
  if (verify && !verify(result)) return false;
  WriteEncoded(result.encoded(), output.path);
  PrintNote(fmt::format("{}: {} -> {}, {}{}", output.path, model.original.model().graph.nodes.size(),
                        Counted(result.node_count(), "node"),
                        ByteSizeText(result.encoded().file.size() + result.encoded().external.size()),
                        !verify       ? ""
                        : quantizes() ? ", same outputs before quantization"
                                      : ", same outputs"));
  if (!result.report()) return true;
  if (json_) {
    PrintResult(ReportJson(*result.report()));
  } else {
    PrintLines(ReportText(*result.report(), !calibration_.empty() || !model.tensors.feeds.empty()));
  }
  return true;
}

}  // namespace tensorctl::cli
