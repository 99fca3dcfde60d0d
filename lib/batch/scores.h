// How well results fit the truth. Memory grows with the classes, not with the items.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

enum class Task : uint8_t { kUnknown, kClassification, kRegression };

// The class with the highest score, for each row along the last axis. A tie goes to the first, and NaN is lowest. One
// score alone is the probability of class 1.
std::vector<int64_t> BestClasses(const Tensor& scores);

class Scores {
 public:
  struct Class {
    int64_t number;
    std::string name;
    int64_t support = 0;  // How often it is the truth.
    int64_t predicted = 0;
    int64_t right = 0;
  };

  struct Errors {
    int64_t count = 0;
    double sum = 0;
    double absolute = 0;
    double squared = 0;
    double largest = 0;
    double truth_mean = 0;
    double truth_variation = 0;  // The sum of the squared distances from that mean.
  };

  // With an unknown task, it is classification for as long as all items can be read that way.
  Scores(std::vector<std::string> labels, Task task);

  // `truth` is float64, or a class's name. Nothing is counted if it throws.
  void Add(const Tensor& result, const Tensor& truth);

  bool classifies() const { return may_classify_; }
  int64_t answers() const { return answers_; }  // More than the items, if each has a class for each of many places.
  double accuracy() const;
  std::optional<double> top5_accuracy() const;  // If there are more than five scores.
  std::vector<Class> Classes() const;           // Those that are ever the truth or the answer, in order.
  int64_t Confusions(int64_t truth, int64_t answer) const;
  const std::map<std::pair<int64_t, int64_t>, int64_t>& confusions() const { return confusions_; }
  const Errors& errors() const { return errors_; }

 private:
  struct Answer {
    int64_t truth;
    int64_t given;
    bool is_in_top5 = false;
  };

  int64_t NumberOf(const std::string& name, bool may_add);
  std::vector<Answer> AnswersOf(const Tensor& result, const Tensor& truth);
  std::vector<int64_t> TrueClasses(const Tensor& truth, int64_t rows, int64_t classes);
  void AddErrors(const Tensor& result, const Tensor& truth);

  std::vector<std::string> labels_;
  std::map<std::string, int64_t> numbers_;
  bool may_classify_;
  bool may_regress_;
  int64_t answers_ = 0;
  int64_t in_top5_ = 0;
  int64_t most_scores_ = 0;
  std::map<std::pair<int64_t, int64_t>, int64_t> confusions_;  // By truth and answer.
  Errors errors_;
};

}  // namespace tensorctl
