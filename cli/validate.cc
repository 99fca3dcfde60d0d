#include <algorithm>

#include "cli/console.h"
#include "cli/shared_flags.h"
#include "lib/analysis/propagate.h"
#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl::cli {
namespace {

struct TensorReport {
  std::string name;
  TensorInfo info;
};

struct Report {
  std::vector<TensorReport> inputs;
  std::vector<TensorReport> outputs;
  Findings findings;
};

// What the graph declares of an input, narrowed by its feed or its --shape.
TensorInfo Narrow(const Feed& feed, TensorInfo info, Findings& findings) {
  try {
    if (feed.shape) info.shape = MergeShapes(*feed.shape, info.shape, "--shape and the model's shape");
    if (!feed.read) return info;
    const Tensor value = feed.read(info.dtype);
    MergeShapes(value.shape(), info.shape, "the feed's shape and the input's");
    return TensorInfo::OfValue(value);
  } catch (const Error& error) {
    findings.push_back({.code = "bad-feed", .node = feed.input.name, .message = error.what()});
    return info;
  }
}

void Analyse(OpenModel& open, Report& report) {
  AddNeededInputs(open.names, open.outputs, open.feeds);
  Flow flow = BuildFlow(open.model.graph, {TensorsOf(InputsOf(open.feeds)), TensorsOf(open.outputs)}, report.findings);
  std::vector<TensorInfo> inputs = DeclaredInputs(flow);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = Narrow(open.feeds[i], inputs[i], report.findings);
    report.inputs.push_back({open.feeds[i].input.name, inputs[i]});
  }
  PropagateShapes(flow, inputs, Environment{.model_folder = open.model.folder}, report.findings);
  for (size_t i = 0; i < flow.outputs.size(); ++i) {
    report.outputs.push_back({open.outputs[i].name, flow.info(flow.outputs[i])});
  }
}

const char* NameOf(Severity severity) { return severity == Severity::kError ? "error" : "warning"; }

std::string TensorsJson(std::span<const TensorReport> tensors) {
  std::vector<std::string> items;
  for (const auto& [name, info] : tensors) {
    items.push_back(JsonObject()
                        .AddString("name", name)
                        .AddString("dtype", ToString(info.dtype))
                        .Add("shape", JsonShape(info.shape))
                        .Text());
  }
  return JsonList(items);
}

std::string ReportJson(const std::string& path, const Report& report, bool ok) {
  std::vector<std::string> findings;
  for (const Finding& finding : report.findings) {
    JsonObject item;
    item.AddString("severity", NameOf(finding.severity))
        .AddString("code", finding.code)
        .AddString("node", finding.node);
    if (finding.line > 0) item.AddNumber("line", finding.line);
    findings.push_back(item.AddString("message", finding.message).Text());
  }
  JsonObject object;
  object.AddString("model", path).AddBool("ok", ok);
  object.Add("inputs", TensorsJson(report.inputs)).Add("outputs", TensorsJson(report.outputs));
  return object.Add("findings", JsonList(findings)).Text() + '\n';
}

std::string ReportText(const std::string& path, const Report& report, bool ok) {
  std::string text = fmt::format("{}: {}\n", path, ok ? "ok" : "not ok");
  for (const auto& [name, info] : report.inputs)
    text += fmt::format("  input   {}  {} {}\n", name, info.dtype, info.shape);
  for (const auto& [name, info] : report.outputs)
    text += fmt::format("  output  {}  {} {}\n", name, info.dtype, info.shape);
  for (const Finding& finding : report.findings) {
    text += fmt::format("  {}: {} [{}]\n", NameOf(finding.severity), ToString(finding), finding.code);
  }
  return Printable(text);
}

class Validate : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Arguments("MODEL", paths_, "The models to check");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    flags.Switch("--strict", strict_, "Fail on warnings too");
    flags.Switch("--json", json_, "Print one line of JSON per model");
    model_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    ExitStatus status = kDone;
    for (const std::string& path : paths_) {
      const Report report = Check(path);
      const bool ok = std::ranges::none_of(
          report.findings, [&](const Finding& finding) { return strict_ || finding.severity == Severity::kError; });
      PrintResult(json_ ? ReportJson(path, report, ok) : ReportText(path, report, ok));
      if (!ok) status = kCheckFailed;
    }
    return status;
  }

 private:
  Report Check(const std::string& path) const {
    Report report;
    try {
      OpenModel open(path, model_flags_, tensors_);
      Analyse(open, report);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kUnsupported) throw;
      report.findings.push_back({.code = "unreadable", .message = error.what()});
    }
    return report;
  }

  std::vector<std::string> paths_;
  bool strict_ = false;
  bool json_ = false;
  ModelFlags model_flags_;
  TensorFlags tensors_;
};

}  // namespace

CommandInfo ValidateCommand() {
  return {"validate", "Check models' structure, dtypes and shapes without running them",
          "  tensorctl validate model.pb\n"
          "  tensorctl validate model.pb --shape images=?x224x224x3 --fetch logits\n"
          "  tensorctl validate models/*.pb --strict --json",
          Make<Validate>};
}

}  // namespace tensorctl::cli
