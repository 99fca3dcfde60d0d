#include <algorithm>
#include <set>

#include "cli/console.h"
#include "cli/item_flags.h"
#include "cli/limits.h"
#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/score_report.h"
#include "lib/batch/truth.h"

namespace tensorctl::cli {
namespace {

class Evaluate : public Command {
 public:
  void Declare(Flags& flags) override {
    flags.Argument("MODEL", path_, "A model in any format");
    items_.Declare(flags, "The items: a folder, an archive, a quoted glob, @LIST, a table, TFRecord, .npy or -");
    flags.Text("--truth", "KEY|folders|FILE", truth_,
               "The right answers: a value of each item, the folder that it is in, or a file of them");
    flags.Text("--labels", "FILE", labels_, "The classes' names, one a line (default: those packed in the model)");
    flags.Text("--task", "classification|regression", task_,
               "What the result is (default: classes, if all answers can be)");
    flags.Number("--min-accuracy", least_accuracy_, "Exit with 1 if the accuracy, from 0 to 1, is below this");
    flags.Switch("--json", json_, "Print JSON");
    flags.Text("--svg", "FILE", svg_, "Draw the confusion matrix");
    tensors_.Declare(flags);
    model_flags_.Declare(flags);
    session_flags_.Declare(flags);
    session_flags_.DeclareTuning(flags);
  }

  ExitStatus Run() override {
    const Task task = CheckFlags();
    OpenModel open(path_, model_flags_, tensors_);
    std::vector<std::string> labels = LabelsOf(open);
    MeasuredModel model(open, items_, tensors_.preprocessing.Options(), session_flags_, truth_);
    const Sources sources(model.arguments(), items_.OptionsFor(model.runner()));
    const TruthFile truth = OpenTruth(sources, labels);
    Scores scores(labels, task);

    JobOptions job{.fail_fast = items_.fail_fast};
    job.measure = [&](const Item& item, const std::string& id, std::span<const NamedTensor> results, int64_t position) {
      RequireClassCount(results[0].tensor, labels);
      scores.Add(results[0].tensor, truth.source(item, id, position));
    };
    const JobSummary summary = RunAndReport(*sources.Open(), model.runner(), job);
    if (summary.stopped_early) return kCheckFailed;
    const auto [count, failed] = std::pair(summary.reached.items, summary.reached.failed);
    Require(truth.rows.value_or(count) == count, "{} has {} for {}, which pair by position", truth_,
            Counted(truth.rows.value_or(0), "row"), Counted(count, "item"));
    Require(count > failed, "no item could be scored");
    if (!svg_.empty()) WriteFile(svg_, ConfusionSvg(scores));
    PrintResult(json_ ? ScoresJson(scores, count - failed, failed) : ScoresText(scores, count - failed));
    const bool is_too_low = least_accuracy_ >= 0 && scores.accuracy() < least_accuracy_;
    if (is_too_low)
      PrintError(fmt::format("the accuracy is {:.6g}, below --min-accuracy {}", scores.accuracy(), least_accuracy_));
    return is_too_low || failed > 0 ? kCheckFailed : kDone;
  }

 private:
  Task CheckFlags() const {
    if (items_.sources.empty() || truth_.empty()) Fail(ErrorKind::kUsage, "eval needs --each and --truth");
    if (least_accuracy_ > 1) Fail(ErrorKind::kUsage, "--min-accuracy is a share from 0 to 1, not {}", least_accuracy_);
    if (!task_.empty() && task_ != "classification" && task_ != "regression")
      Fail(ErrorKind::kUsage, "--task takes classification or regression, not {}", task_);
    const bool needs_classes = least_accuracy_ >= 0 || !svg_.empty() || !labels_.empty() || truth_ == "folders";
    if (needs_classes && task_ == "regression")
      Fail(ErrorKind::kUsage, "--min-accuracy, --svg, --labels and --truth folders are for classes, not a regression");
    return task_ == "regression"             ? Task::kRegression
           : needs_classes || !task_.empty() ? Task::kClassification
                                             : Task::kUnknown;
  }

  std::vector<std::string> LabelsOf(const OpenModel& open) const {
    const Endpoint& output = OnlyOutput(open, "eval");
    if (!labels_.empty()) return ReadLabels(labels_);
    return open.model.labels ? At(path_, [&] { return open.model.labels(output.tensor); }) : std::vector<std::string>();
  }

  // With other numbers of names and scores, each name could stand for its neighbour's class.
  void RequireClassCount(const Tensor& result, const std::vector<std::string>& labels) const {
    if (labels.empty() || !(kFloats | kHalves).contains(result.dtype())) return;
    const int64_t classes = std::max<int64_t>(result.rank() > 0 ? result.dim(-1) : 1, 2);
    if (classes == std::ssize(labels)) return;
    Fail(ErrorKind::kUsage, "the model has {} classes, but there are {} {}", classes, labels.size(),
         are_folders_labels_ ? "folders; name all its classes, in order, with --labels" : "labels");
  }

  TruthFile OpenTruth(const Sources& sources, std::vector<std::string>& labels) {
    if (truth_ != "folders")
      return PathExists(truth_) && !IsFolder(truth_) ? OpenTruthFile(truth_) : TruthFile{TruthUnderKey(truth_)};
    const std::string source = sources.arguments()[0].source;
    Require(sources.can_be_opened_again(), "--truth folders needs files, not standard input");
    std::set<std::string> folders;
    const std::unique_ptr<ItemSource> items = sources.Open();
    while (const std::optional<Item> item = items->Next()) {
      if (item->name.find('/') != std::string::npos) folders.insert(ClassFolderOf(source, item->name));
    }
    Require(!folders.empty(), "--truth folders needs a folder for each class, but {} has none", source);
    const bool are_numbers = std::ranges::all_of(
        folders, [&](const std::string& name) { return ParseInteger(name) && std::ranges::count(labels, name) == 0; });
    // In the order of their names, as Keras numbers them.
    are_folders_labels_ = labels.empty() && !are_numbers;
    if (are_folders_labels_) labels.assign(folders.begin(), folders.end());
    return {[=](const Item& item, const std::string& /*id*/, int64_t /*position*/) {
      const std::string folder = ClassFolderOf(source, item.name);
      return are_numbers ? Tensor::Scalar(static_cast<double>(ParseInteger(folder).value_or(-1)))
                         : Tensor::Scalar(folder);
    }};
  }

  std::string path_;
  std::string truth_;
  std::string labels_;
  std::string task_;
  std::string svg_;
  double least_accuracy_ = -1;
  bool json_ = false;
  bool are_folders_labels_ = false;
  ItemFlags items_;
  ModelFlags model_flags_;
  TensorFlags tensors_;
  SessionFlags session_flags_;
};

}  // namespace

CommandInfo EvalCommand() {
  return {"eval", "Measure a model's accuracy, or its errors, on items with known answers",
          "  tensorctl eval model.keras --each photos/ --truth folders --resize 224x224 --svg confusion.svg\n"
          "  tensorctl eval model.tflite --each rows.jsonl --truth label --min-accuracy 0.9\n"
          "  tensorctl eval model.pb --each x_test.npy --truth y_test.npy --json",
          Make<Limited<Evaluate>>};
}

}  // namespace tensorctl::cli
