#include "lib/convert/diff.h"

#include "cli/console.h"
#include "cli/item_flags.h"
#include "cli/limits.h"
#include "cli/shared_flags.h"
#include "lib/base/elements.h"
#include "lib/base/exact_cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/agreement.h"
#include "lib/batch/result_rows.h"
#include "lib/codecs/json_text.h"
#include "lib/formats/tensor_set.h"

namespace tensorctl::cli {
namespace {

std::string ListJson(std::span<const Difference> differences) {
  std::vector<std::string> items;
  for (const Difference& difference : differences) {
    JsonObject item;
    item.AddString("kind", difference.kind).AddString("name", difference.name).AddString("message", difference.message);
    if (!difference.variable.empty()) item.AddString("variable", difference.variable);
    for (const auto& [key, worst] :
         {std::pair("absolute", difference.values.absolute), {"relative", difference.values.relative}}) {
      if (worst.index < 0) continue;
      item.Add(key,
               JsonObject().AddNumber("error", worst.error).Add("at", IndexText(difference.shape, worst.index)).Text());
    }
    items.push_back(item.Text());
  }
  return JsonList(items);
}

std::string ReportJson(const Differences& differences) {
  JsonObject report;
  report.AddBool("same", differences.found.empty()).Add("differences", ListJson(differences.found));
  if (!differences.both_nan.empty()) report.Add("both_nan", ListJson(differences.both_nan));
  return report.Text() + '\n';
}

std::string DifferenceText(const Difference& difference) {
  const std::string name =
      difference.variable.empty() ? difference.name : fmt::format("{} ({})", difference.variable, difference.name);
  return fmt::format("{}{}{}: {}", difference.kind, name.empty() ? "" : " ", name, difference.message);
}

std::string ReportText(const Differences& differences) {
  std::string text;
  for (const Difference& difference : differences.found) text += PrintableLine(DifferenceText(difference));
  return differences.found.empty() ? "no difference\n" : text;
}

// JSON states no dtypes, so its tensors take those of their counterparts where they fit.
void AdoptDTypes(std::vector<NamedTensor>& untyped, std::span<const NamedTensor> typed) {
  std::map<std::string_view, DType> dtypes;
  for (const NamedTensor& named : typed) dtypes[named.name] = named.tensor.dtype();
  for (NamedTensor& named : untyped) {
    const auto other = dtypes.contains(named.name) || (!named.name.empty() && !dtypes.contains(""))
                           ? dtypes.find(named.name)
                           : dtypes.begin();
    try {
      if (other != dtypes.end()) named.tensor = ExactCast(named.tensor, other->second);
    } catch (const Error&) {
      // Then the dtypes do differ, and the comparison says so.
    }
  }
}

Differences DiffItemResults(const std::string& a, const std::string& b, Tolerance tolerance) {
  Differences all;
  const auto append = [](const std::string& id, std::vector<Difference> from, std::vector<Difference>& to) {
    for (Difference& difference : from) {
      difference.name = difference.name.empty() ? id : fmt::format("{}/{}", id, difference.name);
      to.push_back(std::move(difference));
    }
  };
  PairItemResults(
      a, b,
      [&](const std::string& id, std::span<const NamedTensor> x, std::span<const NamedTensor> y) {
        Differences differences = DiffTensors(x, y, tolerance);
        append(id, std::move(differences.found), all.found);
        append(id, std::move(differences.both_nan), all.both_nan);
      },
      [&](const std::string& id, bool is_in_a) {
        all.found.push_back({"item", id, is_in_a ? "only in A" : "only in B"});
      });
  return all;
}

class Diff : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Argument("A", paths_[0], "A model, a file of tensors, or what run --each has written");
    flags.Argument("B", paths_[1], "Another of the same sort");
    tensors_.Declare(flags);
    tensors_.DeclareShapes(flags);
    flags.Number("--rtol", tolerance_.relative, "Relative error to overlook (default: 0)");
    flags.Number("--atol", tolerance_.absolute, "Absolute error to overlook (default: 0)");
    items_.Declare(
        flags,
        "Run both models on each item of a folder, an archive, a quoted glob, @LIST, a table, TFRecord, .npy or -");
    flags.Number("--min-agreement", least_agreement_,
                 "With --each: exit with 1 only if a smaller share of items gets the same top class");
    flags.Switch("--json", json_, "Print JSON");
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
  }

  ExitStatus Run() override {
    if (!items_.sources.empty()) return CompareOnItems();
    if (items_.is_any_given() || least_agreement_ >= 0)
      Fail(ErrorKind::kUsage, "--batch-size, --pad, --lines, --columns, --fail-fast and --min-agreement need --each");
    const Differences differences = Find();
    PrintResult(json_ ? ReportJson(differences) : ReportText(differences));
    for (const Difference& both : differences.both_nan) PrintWarning(DifferenceText(both));
    return differences.found.empty() ? kDone : kCheckFailed;
  }

 private:
  Differences Find() const {
    if (HoldsItemResults(paths_[0]) || HoldsItemResults(paths_[1]))
      return DiffItemResults(paths_[0], paths_[1], tolerance_);
    auto a = ReadIfTensors(paths_[0]);
    auto b = ReadIfTensors(paths_[1]);
    if (a && b) {
      if (paths_[1].ends_with(".json")) AdoptDTypes(*b, *a);
      if (paths_[0].ends_with(".json")) AdoptDTypes(*a, *b);
      return DiffTensors(*a, *b, tolerance_);
    }
    if (a || b) {
      model_flags_.Load(paths_[a ? 1 : 0]);  // It may be no model either, and this says what it is.
      Fail("{} holds tensors, but {} is a model", paths_[a ? 0 : 1], paths_[a ? 1 : 0]);
    }
    const bool runs = !tensors_.feeds.empty() || !tensors_.shapes.empty() || !tensors_.fetches.empty();
    return runs ? CompareRuns() : DiffModels(model_flags_.Load(paths_[0]), model_flags_.Load(paths_[1]), tolerance_);
  }

  // B is given A's feeds and asked for A's outputs, by name.
  Differences CompareRuns() const {
    OpenModel a(paths_[0], model_flags_, tensors_);
    AddNeededInputs(a.names, a.outputs, a.feeds);
    TensorFlags same_outputs;
    for (const Endpoint& output : a.outputs) same_outputs.fetches.push_back(output.name);
    OpenModel b(paths_[1], model_flags_, same_outputs);
    for (const Feed& feed : a.feeds) b.feeds.push_back(At(paths_[1], [&] { return FeedForTwin(feed, b.names); }));
    return DiffRuns({a.model, session_flags_.Options(a.names, a.feeds, a.outputs), a.feeds},
                    {b.model, session_flags_.Options(b.names, b.feeds, b.outputs), b.feeds}, a.outputs, tolerance_);
  }

  // Without --fetch, one output each pairs up whatever their names are.
  ExitStatus CompareOnItems() const {
    if (least_agreement_ > 1)
      Fail(ErrorKind::kUsage, "--min-agreement is a share from 0 to 1, not {}", least_agreement_);
    OpenModel a(paths_[0], model_flags_, tensors_);
    OpenModel b(paths_[1], model_flags_, tensors_);
    if (a.outputs.size() != 1 || b.outputs.size() != 1) {
      b.outputs = a.outputs;
      for (Endpoint& output : b.outputs) output = At(paths_[1], [&] { return b.names.Output(output.name); });
    }
    MeasuredModel first(a, items_, tensors_.preprocessing.Options(), session_flags_);
    MeasuredModel second(b, items_, tensors_.preprocessing.Options(), session_flags_);
    SourceOptions source_options = items_.OptionsFor(first.runner());
    source_options.inputs.merge(second.runner().source_options().inputs);
    const Sources sources(first.arguments(), source_options);
    Agreement agreement(tolerance_);
    JobOptions job{.fail_fast = items_.fail_fast, .twin = &second.runner()};
    job.measure = [&](const Item& /*item*/, const std::string& id, std::span<const NamedTensor> results,
                      int64_t /*position*/) {
      agreement.Add(id, results.first(a.outputs.size()), results.subspan(a.outputs.size()));
    };
    const JobSummary summary = RunAndReport(*sources.Open(), first.runner(), job);
    if (summary.stopped_early) return kCheckFailed;
    Require(agreement.items() > 0, "no item could be compared");
    Require(least_agreement_ < 0 || agreement.share(), "--min-agreement needs a classifier's results");
    PrintResult(json_ ? agreement.Json(summary.reached.failed) : agreement.Text());
    const bool passes = least_agreement_ >= 0 ? agreement.share() >= least_agreement_ : agreement.differing() == 0;
    return passes && summary.reached.failed == 0 ? kDone : kCheckFailed;
  }

  std::string paths_[2];
  ItemFlags items_;
  double least_agreement_ = -1;
  Tolerance tolerance_;
  bool json_ = false;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo DiffCommand() {
  return {"diff", "Compare two models, their outputs, or two files of tensors",
          "  tensorctl diff old.pb new.pbtxt\n"
          "  tensorctl diff saved_model/ frozen.pb --feed inputs.npz --atol 1e-5\n"
          "  tensorctl diff model.keras int8.tflite --each photos/ --resize 224x224 --min-agreement 0.98\n"
          "  tensorctl diff golden.npz results/ --json",
          Make<Limited<Diff>>};
}

}  // namespace tensorctl::cli
