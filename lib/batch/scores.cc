#include "lib/batch/scores.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"

namespace tensorctl {
namespace {

bool IsBetterScore(double a, double b) { return a > b || (std::isnan(b) && !std::isnan(a)); }

int64_t ClassCountOf(const Tensor& scores) { return scores.rank() > 0 ? scores.dim(-1) : 1; }

}  // namespace

std::vector<int64_t> BestClasses(const Tensor& scores) {
  const Tensor wide = Cast(scores, DType::kFloat64);
  const int64_t classes = ClassCountOf(scores);
  std::vector<int64_t> best;
  for (int64_t first = 0; first < wide.size(); first += classes) {
    const std::span<const double> row = wide.values<double>().subspan(first, classes);
    best.push_back(classes == 1 ? (row[0] > 0.5 ? 1 : 0) : std::ranges::min_element(row, IsBetterScore) - row.begin());
  }
  return best;
}

Scores::Scores(std::vector<std::string> labels, Task task)
    : labels_(std::move(labels)),
      may_classify_(task != Task::kRegression),
      may_regress_(task != Task::kClassification) {
  for (int64_t i = 0; i < std::ssize(labels_); ++i) numbers_.emplace(labels_[i], i);
}

int64_t Scores::NumberOf(const std::string& name, bool may_add) {
  if (may_add && numbers_.emplace(name, labels_.size()).second) labels_.push_back(name);
  if (labels_.empty())
    Fail(ErrorKind::kUsage, "the truth names classes, such as {}; give their names in order with --labels", name);
  Require(numbers_.contains(name), "its class {} is not among the labels", name);
  return numbers_[name];
}

// From a number or a name for each row, or from rows of zeros with one 1.
std::vector<int64_t> Scores::TrueClasses(const Tensor& truth, int64_t rows, int64_t classes) {
  std::vector<int64_t> numbers;
  if (truth.dtype() == DType::kString) {
    numbers = {NumberOf(truth.scalar<std::string>(), false)};
  } else if (classes > 1 && truth.size() == rows * classes) {
    const std::span<const double> values = truth.values<double>();
    numbers = BestClasses(truth.Reshaped({rows, classes}));
    bool is_one_hot = std::ranges::count(values, 0.0) == rows * (classes - 1);
    for (int64_t row = 0; row < rows; ++row) is_one_hot = is_one_hot && values[row * classes + numbers[row]] == 1;
    Require(is_one_hot, "its truth has a value for each class, but is not one-hot");
  } else {
    for (const double value : truth.values<double>()) {
      Require(value == std::floor(value) && std::abs(value) < 0x1p53, "its truth is {}, which is no class", value);
      numbers.push_back(static_cast<int64_t>(value));
    }
  }
  Require(std::ssize(numbers) == rows, "its truth has shape {}, but the result has {} to classify", truth.shape(),
          rows);
  for (const int64_t number : numbers)
    Require(classes == 0 || (0 <= number && number < std::max<int64_t>(classes, 2)),
            "its class is {}, but the model has {}", number, std::max<int64_t>(classes, 2));
  return numbers;
}

std::vector<Scores::Answer> Scores::AnswersOf(const Tensor& result, const Tensor& truth) {
  if (result.dtype() == DType::kString) {
    Require(result.size() == 1 && truth.size() == 1, "a result that is text must be one class's name");
    const std::string name =
        truth.dtype() == DType::kString ? truth.scalar<std::string>() : fmt::format("{}", truth.scalar<double>());
    return {{NumberOf(name, true), NumberOf(result.scalar<std::string>(), true)}};
  }
  // Integers are classes already, unless there is a row of them for each truth.
  const bool are_classes = (kInts | kBools).contains(result.dtype()) && result.size() == truth.size();
  const Tensor wide = Cast(result, DType::kFloat64);
  const std::span<const double> scores = wide.values<double>();
  const int64_t classes = are_classes ? 0 : ClassCountOf(result);
  Require(classes != 1 || std::ranges::all_of(scores, [](double score) { return 0 <= score && score <= 1; }),
          "its one score is no probability");
  const std::vector<int64_t> given = are_classes ? Cast(result, DType::kInt64).ToInts() : BestClasses(wide);
  const std::vector<int64_t> truths = TrueClasses(truth, std::ssize(given), classes);
  std::vector<Answer> answers;
  for (int64_t row = 0; row < std::ssize(given); ++row) {
    int64_t ahead = 0;
    for (int64_t k = 0; k < classes && classes > 1; ++k) {
      const double own = scores[row * classes + truths[row]];
      const double other = scores[row * classes + k];
      ahead += (k < truths[row] ? !IsBetterScore(own, other) : IsBetterScore(other, own)) ? 1 : 0;
    }
    answers.push_back({truths[row], given[row], ahead < 5});
  }
  most_scores_ = std::max(most_scores_, classes);
  return answers;
}

void Scores::AddErrors(const Tensor& result, const Tensor& truth) {
  const Tensor wide = Cast(result, DType::kFloat64);
  for (int64_t i = 0; i < wide.size(); ++i) {
    const double expected = truth.data<double>()[i];
    const double error = wide.data<double>()[i] - expected;
    errors_.sum += error;
    errors_.absolute += std::abs(error);
    errors_.squared += error * error;
    errors_.largest =
        std::abs(error) <= errors_.largest || std::isnan(errors_.largest) ? errors_.largest : std::abs(error);
    const double step = expected - errors_.truth_mean;
    errors_.truth_mean += step / static_cast<double>(++errors_.count);
    errors_.truth_variation += step * (expected - errors_.truth_mean);
  }
}

void Scores::Add(const Tensor& result, const Tensor& truth) {
  Require((kReals | kHalves | kBools | kStrings).contains(result.dtype()) && result.size() > 0, "its result is {} {}",
          result.dtype(), result.shape());
  const bool regresses = may_regress_ && (kFloats | kHalves).contains(result.dtype()) &&
                         truth.dtype() != DType::kString && truth.size() == result.size();
  Require(regresses || may_classify_, "its truth is {} {}, but its result is {} {}", truth.dtype(), truth.shape(),
          result.dtype(), result.shape());
  std::vector<Answer> answers;
  try {
    if (may_classify_) answers = AnswersOf(result, truth);
  } catch (const Error&) {
    if (!regresses) throw;
    may_classify_ = false;
  }
  may_regress_ = regresses;
  if (regresses) AddErrors(result, truth);
  for (const Answer& answer : answers) {
    ++answers_;
    ++confusions_[{answer.truth, answer.given}];
    in_top5_ += answer.is_in_top5 ? 1 : 0;
  }
}

double Scores::accuracy() const {
  int64_t right = 0;
  for (const auto& [pair, count] : confusions_) right += pair.first == pair.second ? count : 0;
  return static_cast<double>(right) / static_cast<double>(answers_);
}

std::optional<double> Scores::top5_accuracy() const {
  return most_scores_ > 5 ? std::optional(static_cast<double>(in_top5_) / static_cast<double>(answers_)) : std::nullopt;
}

std::vector<Scores::Class> Scores::Classes() const {
  std::map<int64_t, Class> by_number;
  for (const auto& [pair, count] : confusions_) {
    by_number[pair.first].support += count;
    by_number[pair.second].predicted += count;
    by_number[pair.first].right += pair.first == pair.second ? count : 0;
  }
  std::vector<Class> classes;
  for (auto& [number, entry] : by_number) {
    entry.number = number;
    entry.name = 0 <= number && number < std::ssize(labels_) ? labels_[number] : std::to_string(number);
    classes.push_back(std::move(entry));
  }
  return classes;
}

int64_t Scores::Confusions(int64_t truth, int64_t answer) const {
  const auto found = confusions_.find({truth, answer});
  return found != confusions_.end() ? found->second : 0;
}

}  // namespace tensorctl
