#include "lib/sources/csv_layout.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

constexpr size_t kSampleLines = 200;
constexpr size_t kMostTitleLines = 30;

using Cells = std::vector<std::string>;

std::vector<std::string> SampleOf(LineReader& lines) {
  constexpr size_t kSampleBytes = 1 << 20;
  std::vector<std::string> sample;
  size_t bytes = 0;
  while (sample.size() < kSampleLines && (bytes < kSampleBytes || sample.size() < 3)) {
    const std::optional<std::string_view> line = lines.Next();
    if (!line) break;
    bytes += sample.emplace_back(*line).size();
  }
  lines.PutBack(sample);
  return sample;
}

Cells TrimmedCells(std::string_view record, CsvDialect dialect) {
  CsvFields fields;
  fields.Split(record, dialect);
  Cells cells(fields.size());
  for (size_t i = 0; i < cells.size(); ++i) cells[i] = Trimmed(fields[i]);
  return cells;
}

bool IsNumber(const std::string& cell) {
  return NumberInCell(cell, DecimalMark::kGroupedPoint) || NumberInCell(cell, DecimalMark::kComma);
}

int64_t FilledCount(const Cells& cells) { return std::ssize(cells) - std::ranges::count(cells, ""); }

// Tells the header from a title or notes above it. In doubt it is the first line that has anything.
class HeaderFinder {
 public:
  HeaderFinder(std::span<const std::string> sample, std::optional<char> delimiter,
               const std::set<std::string>& expected)
      : sample_(sample), delimiter_(delimiter), expected_(expected) {
    for (size_t i = 0; i < std::min(sample.size(), kMostTitleLines); ++i)
      cells_.push_back(TrimmedCells(sample[i], DialectAt(i)));
  }

  CsvDialect DialectAt(size_t line) const { return CsvDialectOf(sample_[line], delimiter_); }

  std::optional<size_t> Find() const {
    const size_t first =
        std::ranges::find_if(cells_, [](const Cells& cells) { return FilledCount(cells) > 0; }) - cells_.begin();
    if (first == cells_.size()) return std::nullopt;
    size_t best = first;
    for (size_t i = first + 1; i < cells_.size(); ++i) {
      if (ExpectedCount(i) > ExpectedCount(best) && NamesColumns(i)) best = i;
    }
    for (size_t i = first + 1; i < cells_.size() && ExpectedCount(best) == 0; ++i) {
      if (FollowsTitle(i)) return i;
    }
    return best;
  }

 private:
  bool IsExpected(const std::string& cell) const { return expected_.contains(FoldedName(cell)); }

  int64_t ExpectedCount(size_t line) const {
    return std::ranges::count_if(cells_[line], [&](const std::string& cell) { return IsExpected(cell); });
  }

  // As opposed to a row that happens to hold an input's name.
  bool NamesColumns(size_t line) const {
    const Cells& cells = cells_[line];
    const Cells below = line + 1 < sample_.size() ? TrimmedCells(sample_[line + 1], DialectAt(line)) : Cells();
    for (size_t k = 0; k < std::min(cells.size(), below.size()); ++k) {
      if (IsExpected(cells[k]) && IsNumber(below[k])) return true;
    }
    const auto is_shorter = [&](const Cells& above) { return FilledCount(above) < FilledCount(cells); };
    return ExpectedCount(line) > 1 || FilledCount(cells_[line - 1]) == 0 || sample_[line - 1].starts_with('#') ||
           (cells.size() > 1 && std::ranges::none_of(cells, IsNumber) &&
            std::ranges::all_of(std::span(cells_).first(line), is_shorter));
  }

  // Whether it is a line of words, under far shorter lines and over rows as long as itself.
  bool FollowsTitle(size_t line) const {
    const Cells& cells = cells_[line];
    if (FilledCount(cells) < 2 || std::ranges::any_of(cells, IsNumber)) return false;
    for (size_t i = 0; i < line; ++i) {
      const bool is_title =
          FilledCount(cells_[i]) == 0 || (!cells_[i][0].empty() && 2 * FilledCount(cells_[i]) <= FilledCount(cells));
      if (!is_title && !sample_[i].starts_with('#')) return false;
    }
    bool has_numbers = false;
    for (const std::string& row : sample_.subspan(line + 1)) {
      const Cells below = TrimmedCells(row, DialectAt(line));
      if (FilledCount(below) > 0 && below.size() != cells.size() && row.find('"') == std::string::npos) return false;
      has_numbers = has_numbers || std::ranges::any_of(below, IsNumber);
    }
    return has_numbers;
  }

  std::span<const std::string> sample_;
  std::optional<char> delimiter_;
  const std::set<std::string>& expected_;
  std::vector<Cells> cells_;
};

// pandas numbers the columns of an array from 0.
bool IsRowOfNumbers(const Cells& cells, const std::set<std::string>& expected) {
  bool counts_up = true;
  for (size_t i = cells[0].empty() ? 1 : 0, number = 0; i < cells.size(); ++i, ++number) {
    if (!IsNumber(cells[i]) || expected.contains(cells[i])) return false;
    counts_up = counts_up && cells[i] == std::to_string(number);
  }
  return !counts_up;
}

// Which columns hold numbers, and with which decimal mark.
void SurveyColumns(std::span<const std::string> sample, CsvLayout& layout, Header& header) {
  const size_t count = layout.fields.size();
  std::vector<bool> has_point(count);
  std::vector<bool> has_comma(count);
  bool groups_with_points = false;
  header.is_numeric.resize(count);
  for (const std::string& line : sample) {
    const Cells cells = TrimmedCells(line, layout.dialect);
    for (size_t k = 0; k < count && cells.size() >= layout.field_count; ++k) {
      const std::string& cell = cells[layout.fields[k]];
      if (!header.is_numeric[k] && IsNumber(cell)) header.is_numeric[k] = true;
      const std::optional<DecimalMark> mark = DecimalMarkOf(cell);
      if (mark) (mark == DecimalMark::kComma ? has_comma : has_point)[k] = true;
      if (mark == DecimalMark::kComma && cell.find(',') != std::string::npos && cell.find('.') != std::string::npos)
        groups_with_points = true;
    }
  }
  // A column that shows nothing goes by the others. A comma or two may be a list in a column of text, so they are not
  // enough to make 1.234 a thousand.
  const bool any_point = std::ranges::count(has_point, true) > 0;
  const bool any_comma = std::ranges::count(has_comma, true) > 0;
  DecimalMark of_others = any_point ? DecimalMark::kGroupedPoint : DecimalMark::kPoint;
  if (any_comma) of_others = layout.dialect.delimiter == ',' ? DecimalMark::kPoint : DecimalMark::kUnsure;
  if (groups_with_points && !any_point) of_others = DecimalMark::kComma;
  for (size_t k = 0; k < count; ++k) {
    const DecimalMark own = !has_comma[k]  ? DecimalMark::kGroupedPoint
                            : has_point[k] ? DecimalMark::kPoint
                                           : DecimalMark::kComma;
    layout.marks.push_back(has_point[k] || has_comma[k] ? own : of_others);
    if (layout.marks[k] == DecimalMark::kComma) header.hash = JoinFingerprints(header.hash, k);
  }
}

}  // namespace

std::string WholeCsvRecord(std::string line, LineReader& lines, CsvDialect dialect, size_t field_count) {
  constexpr size_t kLongestRecord = 1 << 24;
  CsvFields fields;
  fields.Split(line, dialect);
  if (!fields.is_open()) return line;
  const int64_t first = lines.line_number();
  const auto is_row = [&](std::string_view text) {
    return field_count > 1 && std::ranges::count(text, dialect.delimiter) + 1 == static_cast<int64_t>(field_count);
  };
  std::string record = line;
  std::vector<std::string> more;
  for (bool is_open = true; is_open && record.size() < kLongestRecord;) {
    const std::optional<std::string_view> next = lines.Next();
    if (!next) break;
    record.append("\n").append(more.emplace_back(*next));
    if (next->find('"') == std::string_view::npos) continue;
    fields.Split('"' + more.back(), dialect);  // The rest of the open field is like a whole one.
    is_open = fields.is_open() && !fields.has_stray_quote();
  }
  fields.Split(record, dialect);
  if (fields.is_open() || fields.has_stray_quote() || (field_count > 0 && fields.size() != field_count)) {
    lines.PutBack(std::move(more));
    return line;
  }
  if (is_row(line) && std::ranges::all_of(more, is_row)) {
    WarnOnce(fmt::format("{}: quotes make one row of lines {} to {}, though each looks like a row", lines.path(), first,
                         lines.line_number()),
             "quotes");
  }
  return record;
}

CsvLayout ReadCsvLayout(LineReader& lines, const std::set<std::string>& expected) {
  std::vector<std::string> sample = SampleOf(lines);
  std::optional<char> delimiter;
  if (!sample.empty() && sample[0].size() == 5 && sample[0].starts_with("sep=")) {  // A hint to Excel.
    delimiter = sample[0][4];
    sample[0].clear();
  }
  const HeaderFinder finder(sample, delimiter, expected);
  const std::optional<size_t> place = finder.Find();
  if (!place) Fail("it has no header line to name its columns");
  CsvLayout layout{finder.DialectAt(*place)};
  for (size_t i = 0; i <= *place; ++i) lines.Next();
  if (std::ranges::any_of(std::span(sample).first(*place),
                          [](const std::string& line) { return !Trimmed(line).empty(); }))
    NoteOnce(fmt::format("{}: line {} is taken for the header, and what is above it is passed over", lines.path(),
                         *place + 1),
             "title");

  std::string record = WholeCsvRecord(sample[*place], lines, layout.dialect, 0);
  Cells names = TrimmedCells(record, layout.dialect);
  layout.field_count = names.size();
  const bool is_headless = IsRowOfNumbers(names, expected);
  if (is_headless) {
    WarnOnce(fmt::format("{}: its first line is numbers, so it is taken for a row and not for a header", lines.path()),
             "headless");
    lines.PutBack({std::exchange(record, "")});
    for (size_t i = 0; i < names.size(); ++i) names[i] = names.size() > 1 ? std::to_string(i + 1) : "";
  }
  Header header{.hash = JoinFingerprints(Fingerprint64(record), layout.dialect.delimiter)};
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() && !is_headless) continue;
    header.names.push_back(names[i]);
    layout.fields.push_back(i);
  }
  SurveyColumns(SampleOf(lines), layout, header);
  layout.header = std::make_shared<const Header>(std::move(header));
  return layout;
}

}  // namespace tensorctl
