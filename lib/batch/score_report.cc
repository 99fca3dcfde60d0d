#include "lib/batch/score_report.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

constexpr size_t kMostClassesInFull = 20;

std::optional<double> ShareOf(int64_t part, int64_t whole) {
  return whole > 0 ? std::optional(static_cast<double>(part) / static_cast<double>(whole)) : std::nullopt;
}

std::string PercentText(std::optional<double> share) { return share ? fmt::format("{:.2f}%", 100 * *share) : "-"; }
std::string OptionalJson(std::optional<double> value) { return value ? JsonNumber(*value) : "null"; }

std::string ShownName(const Scores::Class& entry) {
  std::string line = PrintableLine(entry.name);
  line.pop_back();
  return line;
}

std::vector<std::pair<const char*, std::optional<double>>> ErrorFigures(const Scores::Errors& errors) {
  const auto count = static_cast<double>(errors.count);
  return {{"mean_absolute_error", errors.absolute / count},
          {"root_mean_squared_error", std::sqrt(errors.squared / count)},
          {"mean_error", errors.sum / count},
          {"largest_error", errors.largest},
          {"r_squared",
           errors.truth_variation > 0 ? std::optional(1 - errors.squared / errors.truth_variation) : std::nullopt}};
}

std::string MatrixText(const Scores& scores, const std::vector<Scores::Class>& classes, size_t name_width) {
  size_t width = std::to_string(std::ranges::max(classes, {}, &Scores::Class::support).support).size();
  for (const Scores::Class& entry : classes) width = std::max(width, std::min<size_t>(ShownName(entry).size(), 8));
  std::string text =
      fmt::format("\nconfusion: a row for each true class, a column for each answer\n{:{}}", "", name_width);
  for (const Scores::Class& answer : classes) text += fmt::format("  {:>{}.{}}", ShownName(answer), width, width);
  for (const Scores::Class& truth : classes) {
    text += fmt::format("\n{:{}}", ShownName(truth), name_width);
    for (const Scores::Class& answer : classes)
      text += fmt::format("  {:>{}}", scores.Confusions(truth.number, answer.number), width);
  }
  return text + '\n';
}

std::string MistakesText(const Scores& scores, const std::vector<Scores::Class>& classes) {
  constexpr size_t kMostShown = 10;
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> mistakes(scores.confusions().begin(),
                                                                        scores.confusions().end());
  std::erase_if(mistakes, [](const auto& entry) { return entry.first.first == entry.first.second; });
  std::ranges::stable_sort(mistakes, std::greater(), [](const auto& entry) { return entry.second; });
  mistakes.resize(std::min(mistakes.size(), kMostShown));
  const auto name = [&](int64_t number) {
    return ShownName(*std::ranges::find(classes, number, &Scores::Class::number));
  };
  std::string text = mistakes.empty() ? "" : "\ncommonest mistakes\n";
  for (const auto& [pair, count] : mistakes)
    text += fmt::format("{:>8}  {} taken for {}\n", count, name(pair.first), name(pair.second));
  return text;
}

std::string SvgText(const Scores::Class& entry) {
  std::string escaped;
  for (const char c : ShownName(entry))
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return escaped;
}

}  // namespace

std::string ScoresText(const Scores& scores, int64_t items) {
  std::string text = fmt::format("{:25}{}\n", "items", items);
  if (!scores.classifies()) {
    for (auto [name, value] : ErrorFigures(scores.errors())) {
      std::string words = name;
      std::ranges::replace(words, '_', ' ');
      if (value) text += fmt::format("{:25}{:.6g}\n", words, *value);
    }
    return text;
  }
  text += fmt::format("{:25}{}\n", "accuracy", PercentText(scores.accuracy()));
  if (scores.top5_accuracy()) text += fmt::format("{:25}{}\n", "top-5 accuracy", PercentText(scores.top5_accuracy()));
  std::vector<Scores::Class> classes = scores.Classes();
  const bool is_whole = classes.size() <= kMostClassesInFull;
  const std::string mistakes = is_whole ? "" : MistakesText(scores, classes);
  if (!is_whole) {
    text += fmt::format("\nof {} classes, those with the lowest recall; --json has all", classes.size());
    std::ranges::stable_sort(
        classes, {}, [](const Scores::Class& entry) { return ShareOf(entry.right, entry.support).value_or(2); });
    classes.resize(kMostClassesInFull);
  }
  size_t width = 5;
  for (const Scores::Class& entry : classes) width = std::max(width, ShownName(entry).size());
  text += fmt::format("\n{:{}}  {:>8}  {:>9}  {:>8}\n", "class", width, "count", "precision", "recall");
  for (const Scores::Class& entry : classes) {
    text += fmt::format("{:{}}  {:>8}  {:>9}  {:>8}\n", ShownName(entry), width, entry.support,
                        PercentText(ShareOf(entry.right, entry.predicted)),
                        PercentText(ShareOf(entry.right, entry.support)));
  }
  return text + (is_whole ? MatrixText(scores, classes, width) : mistakes);
}

std::string ScoresJson(const Scores& scores, int64_t items, int64_t failed) {
  JsonObject report;
  report.Add("items", std::to_string(items)).Add("failed", std::to_string(failed));
  report.AddString("task", scores.classifies() ? "classification" : "regression");
  if (!scores.classifies()) {
    report.Add("accuracy", "null");
    for (const auto& [name, value] : ErrorFigures(scores.errors())) report.Add(name, OptionalJson(value));
    return report.Text() + '\n';
  }
  report.AddNumber("accuracy", scores.accuracy()).Add("top5_accuracy", OptionalJson(scores.top5_accuracy()));
  const std::vector<Scores::Class> classes = scores.Classes();
  std::vector<std::string> entries;
  std::vector<std::string> rows;
  for (const Scores::Class& entry : classes) {
    entries.push_back(JsonObject()
                          .Add("class", std::to_string(entry.number))
                          .AddString("label", entry.name)
                          .Add("count", std::to_string(entry.support))
                          .Add("precision", OptionalJson(ShareOf(entry.right, entry.predicted)))
                          .Add("recall", OptionalJson(ShareOf(entry.right, entry.support)))
                          .Text());
    std::vector<std::string> row;
    row.reserve(classes.size());
    for (const Scores::Class& answer : classes)
      row.push_back(std::to_string(scores.Confusions(entry.number, answer.number)));
    rows.push_back(JsonList(row));
  }
  return report.Add("classes", JsonList(entries)).Add("confusion", JsonList(rows)).Text() + '\n';
}

std::string ConfusionSvg(const Scores& scores) {
  const std::vector<Scores::Class> classes = scores.Classes();
  const int64_t count = std::ssize(classes);
  const int64_t cell = count <= 40 ? 36 : 14;
  int64_t margin = 40;
  std::map<int64_t, int64_t> places;
  for (const Scores::Class& entry : classes) {
    margin = std::max(margin, 36 + 7 * std::min<int64_t>(std::ssize(entry.name), 40));
    places.emplace(entry.number, places.size());
  }
  const int64_t middle = margin + count * cell / 2;
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{0}\" font-family=\"sans-serif\" "
      "font-size=\"12\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
      "<text x=\"{1}\" y=\"16\" text-anchor=\"middle\" font-weight=\"bold\">answer</text>\n"
      "<text transform=\"translate(16 {1}) rotate(-90)\" text-anchor=\"middle\" font-weight=\"bold\">truth</text>\n"
      "<rect x=\"{2}\" y=\"{2}\" width=\"{3}\" height=\"{3}\" fill=\"none\" stroke=\"#999\"/>\n",
      margin + count * cell + 12, middle, margin, count * cell);
  for (int64_t k = 0; k < count; ++k) {
    svg += fmt::format(
        "<text x=\"{0}\" y=\"{1}\" text-anchor=\"end\">{2}</text>\n<text transform=\"translate({1} {0}) "
        "rotate(-90)\">{2}</text>\n",
        margin - 6, margin + k * cell + cell / 2 + 4, SvgText(classes[k]));
  }
  for (const auto& [pair, times] : scores.confusions()) {
    const Scores::Class& truth = classes[places[pair.first]];
    const int64_t x = margin + places[pair.second] * cell;
    const int64_t y = margin + places[pair.first] * cell;
    const double share = ShareOf(times, truth.support).value_or(0);
    svg += fmt::format(
        "<rect x=\"{0}\" y=\"{1}\" width=\"{2}\" height=\"{2}\" fill=\"#08519c\" fill-opacity=\"{3:.2f}\"><title>{4} "
        "as {5}: {6}</title></rect>\n",
        x, y, cell, 0.08 + 0.92 * share, SvgText(truth), SvgText(classes[places[pair.second]]), times);
    if (count <= 40)
      svg += fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"middle\" fill=\"{}\">{}</text>\n", x + cell / 2,
                         y + cell / 2 + 4, share > 0.5 ? "white" : "black", times);
  }
  return svg + "</svg>\n";
}

}  // namespace tensorctl
