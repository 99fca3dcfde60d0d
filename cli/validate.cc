#include <algorithm>

#include "cli/console.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/codecs/regex.h"
#include "lib/validate/report.h"

namespace tensorctl::cli {
namespace {

class Validate : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Arguments("MODEL", paths_, "The models to check");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    flags.Switch("--strict", strict_, "Fail on warnings too");
    flags.Repeated("--ignore", "CODE", ignored_, "Leave out the findings with this code");
    flags.Text("--name-pattern", "REGEX", name_pattern_, "A pattern that the whole of every node's name must match");
    flags.Switch("--json", json_, "Print one line of JSON per model");
    flags.Text("--format", "text|json|sarif", format_, "How to print the findings (default: text)");
    model_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    CheckFlags();
    std::vector<Report> reports;
    for (const std::string& path : paths_) {
      Report& report = reports.emplace_back(Check(path));
      if (format_ != "sarif") PrintResult(format_ == "json" ? ReportJson(report) : ReportText(report));
      report.inputs.clear();  // Their values may keep the model's file mapped.
      report.outputs.clear();
    }
    if (format_ == "sarif") PrintResult(ReportSarif(reports));
    return std::ranges::all_of(reports, &Report::ok) ? kDone : kCheckFailed;
  }

 private:
  void CheckFlags() {
    if (format_.empty()) format_ = json_ ? "json" : "text";
    if (json_ && format_ != "json") Fail(ErrorKind::kUsage, "--json and --format {} cannot both be given", format_);
    if (format_ != "text" && format_ != "json" && format_ != "sarif")
      Fail(ErrorKind::kUsage, "--format takes text, json or sarif, not {}", format_);
    for (const std::string& code : ignored_) {
      if (!IsFindingCode(code) || code == "unreadable")
        Fail(ErrorKind::kUsage, "{} is not the code of a finding that --ignore can leave out", code);
    }
    try {
      if (!name_pattern_.empty()) Regex{name_pattern_};
    } catch (const Error& error) {
      Fail(ErrorKind::kUsage, "--name-pattern: {}", error.what());
    }
  }

  Report Check(const std::string& path) const {
    Report report{.model = path, .file = path};
    try {
      const OpenModel open(path, model_flags_, tensors_);
      if (open.model.storage == nullptr) report.file = open.model.file;
      Examination examination = Examine(open.names, open.outputs, open.feeds);
      CheckThoroughly(open.names, name_pattern_, examination);
      report.inputs = std::move(examination.inputs);
      report.outputs = std::move(examination.outputs);
      report.findings = std::move(examination.findings);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kUnsupported) throw;
      report.findings.push_back({.code = "unreadable", .message = error.what()});
    }
    std::erase_if(report.findings,
                  [&](const Finding& finding) { return std::ranges::count(ignored_, finding.code) > 0; });
    report.ok = std::ranges::none_of(
        report.findings, [&](const Finding& finding) { return strict_ || finding.severity == Severity::kError; });
    return report;
  }

  std::vector<std::string> paths_;
  std::vector<std::string> ignored_;
  std::string name_pattern_;
  std::string format_;
  bool strict_ = false;
  bool json_ = false;
  ModelFlags model_flags_;
  TensorFlags tensors_;
};

}  // namespace

CommandInfo ValidateCommand() {
  return {"validate", "Check models' structure, shapes, names and weights without running them",
          "  tensorctl validate model.pb\n"
          "  tensorctl validate model.pb --shape images=?x224x224x3 --fetch logits\n"
          "  tensorctl validate models/*.pb --strict --ignore fixed-batch-size --format sarif",
          Make<Limited<Validate>>};
}

}  // namespace tensorctl::cli
