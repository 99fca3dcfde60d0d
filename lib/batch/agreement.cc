#include "lib/batch/agreement.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/batch/scores.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

constexpr size_t kMostItemsNamed = 5;

// One float is a classifier's only if it can be a probability.
bool HasScores(const Tensor& result) {
  if (!(kFloats | kHalves).contains(result.dtype()) || result.size() == 0) return false;
  if (result.rank() > 0 && result.dim(-1) > 1) return true;
  const Tensor wide = Cast(result, DType::kFloat64);
  return std::ranges::all_of(wide.values<double>(), [](double score) { return 0 <= score && score <= 1; });
}

std::string OnOneLine(const std::string& text) {
  const std::string line = PrintableLine(text);
  return line.substr(0, line.size() - 1);
}

}  // namespace

void Agreement::Add(const std::string& id, std::span<const NamedTensor> a, std::span<const NamedTensor> b) {
  outputs_.resize(a.size());
  ItemGap gap{id};
  bool is_same = true;
  for (size_t k = 0; k < a.size(); ++k) {
    const Comparison comparison = Compare(b[k].tensor, a[k].tensor, tolerance_);
    const bool is_measured =
        comparison.same || (comparison.absolute.index >= 0 && !std::isnan(comparison.absolute.error));
    const double error = is_measured ? comparison.absolute.error : HUGE_VAL;
    OutputGap& output = outputs_[k];
    output.name = a[k].name;
    if (error > output.absolute) output.worst_item = id;
    output.absolute = std::max(output.absolute, error);
    output.relative = std::max(output.relative, comparison.relative.error);
    output.sum += error;
    gap.error = std::max(gap.error, error);
    is_same = is_same && comparison.same;
  }
  if (HasScores(a[0].tensor) && HasScores(b[0].tensor)) {
    const std::vector<int64_t> first = BestClasses(a[0].tensor);
    const std::vector<int64_t> second = BestClasses(b[0].tensor);
    same_classes_ += first == second ? 1 : 0;
    if (first != second && first.size() == 1 && second.size() == 1) gap.classes = {first[0], second[0]};
  } else if (!(kFloats | kHalves | kComplexes).contains(a[0].tensor.dtype())) {
    same_classes_ += Compare(b[0].tensor, a[0].tensor, {}).same ? 1 : 0;
  } else {
    has_classes_ = false;
  }
  ++items_;
  if (is_same) return;
  ++differing_;
  worst_.insert(std::ranges::upper_bound(worst_, gap.error, std::greater(), &ItemGap::error), gap);
  if (worst_.size() > kMostItemsNamed) worst_.pop_back();
}

std::optional<double> Agreement::share() const {
  return has_classes_ && items_ > 0 ? std::optional(static_cast<double>(same_classes_) / static_cast<double>(items_))
                                    : std::nullopt;
}

std::string Agreement::Text() const {
  if (differing_ == 0 && share().value_or(1) == 1) return fmt::format("no difference in {}\n", Counted(items_, "item"));
  std::string text = fmt::format("{} of {} differ\n", differing_, Counted(items_, "item"));
  if (share()) text += fmt::format("same top class: {} ({:.2f}%)\n", same_classes_, 100 * *share());
  for (const OutputGap& output : outputs_) {
    text +=
        fmt::format("{}: largest error {:.3g} (relative {:.3g}); an item's largest is {:.3g} on average\n",
                    OnOneLine(output.name), output.absolute, output.relative, output.sum / static_cast<double>(items_));
  }
  if (!worst_.empty()) text += "the items that differ most:\n";
  for (const ItemGap& gap : worst_) {
    text += fmt::format("  {}: {:.3g}", OnOneLine(gap.id), gap.error);
    text += gap.classes ? fmt::format(", class {} against {}\n", gap.classes->first, gap.classes->second) : "\n";
  }
  return text;
}

std::string Agreement::Json(int64_t failed) const {
  std::vector<std::string> outputs;
  for (const OutputGap& output : outputs_) {
    JsonObject entry;
    entry.AddString("name", output.name).AddNumber("absolute", output.absolute).AddNumber("relative", output.relative);
    entry.AddNumber("mean_absolute", output.sum / static_cast<double>(items_));
    outputs.push_back(entry.Add("worst_item", output.absolute > 0 ? JsonString(output.worst_item) : "null").Text());
  }
  std::vector<std::string> worst;
  for (const ItemGap& gap : worst_) {
    JsonObject entry;
    entry.AddString("id", gap.id).AddNumber("absolute", gap.error);
    if (gap.classes) entry.Add("classes", fmt::format("[{}, {}]", gap.classes->first, gap.classes->second));
    worst.push_back(entry.Text());
  }
  JsonObject report;
  report.AddBool("same", differing_ == 0).Add("items", std::to_string(items_)).Add("failed", std::to_string(failed));
  report.Add("differing", std::to_string(differing_)).Add("agreement", share() ? JsonNumber(*share()) : "null");
  return report.Add("outputs", JsonList(outputs)).Add("worst_items", JsonList(worst)).Text() + '\n';
}

}  // namespace tensorctl
