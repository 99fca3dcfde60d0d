// The rows of a CSV file. They are only cut apart here; the thread that runs a row splits it into cells.
#include <algorithm>
#include <cmath>
#include <utility>

#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/hash.h"
#include "lib/sources/csv_layout.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

bool IsEmptyRow(std::string_view record, char delimiter) {
  return std::ranges::all_of(record, [&](char c) { return c == delimiter || c == ' ' || c == '\t'; });
}

struct CsvBlock : ItemBlock {
  std::string_view Record(int64_t row) const {
    return std::string_view(text).substr(starts[row], starts[row + 1] - starts[row]);
  }

  // Some programs end each row with a delimiter.
  bool FitsHeader(const CsvFields& fields) const {
    return fields.size() == layout->field_count ||
           (fields.size() == layout->field_count + 1 && fields[layout->field_count].empty());
  }

  std::vector<TensorSource> Open(int64_t row) const override {
    CsvFields fields;
    fields.Split(Record(row), layout->dialect);
    // Files with tabs are seldom quoted at all.
    Require(!fields.is_open() || layout->dialect.delimiter == '\t',
            "it has a stray quote, which opens a field and is never closed");
    const bool is_empty = !FitsHeader(fields) && IsEmptyRow(Record(row), layout->dialect.delimiter);
    Require(FitsHeader(fields) || is_empty, "it has {} fields, but the header has {}", fields.size(),
            layout->field_count);
    std::vector<TensorSource> values(layout->fields.size());
    for (size_t k = 0; k < values.size(); ++k)
      values[k] =
          CellSource(header->names[k], std::string(is_empty ? "" : fields[layout->fields[k]]), layout->marks[k]);
    return values;
  }

  bool ReadPlain(std::span<const Item> items, const PlainColumns& columns, double* numbers, Key* keys) const override {
    if (columns.row_size != std::ssize(columns.numbers)) return false;
    CsvFields fields;
    for (const Item& item : items) {
      fields.Split(Record(item.row), layout->dialect);
      if (fields.is_open() || !FitsHeader(fields)) return false;
      for (const int k : columns.numbers) {
        const std::string_view cell = fields[layout->fields[k]];
        const bool is_short = HasDecimalPoint(layout->marks[k]) && ReadShortDecimal(cell, *numbers);
        if (!is_short) *numbers = NumberInCell(cell, layout->marks[k]).value_or(std::nan(""));
        if (std::isnan(*numbers++)) return false;
      }
      for (const int k : columns.keys) *keys++ = {Key::kText, std::string(fields[layout->fields[k]])};
    }
    return true;
  }

  std::shared_ptr<const CsvLayout> layout;
  std::string text;
  std::vector<size_t> starts = {0};
};

// A row of empty cells keeps its place, unless only such rows follow it: spreadsheets leave those. A blank line is such
// a row only where there is one column.
class CsvRows : public RowReader {
 public:
  explicit CsvRows(RowFile file)
      : lines_(std::move(file.content), file.path),
        skips_empty_rows_(file.options.skips_empty_rows),
        is_paired_(file.options.is_paired) {
    std::set<std::string> expected = file.options.inputs;
    expected.insert(file.options.keys.begin(), file.options.keys.end());
    layout_ = std::make_shared<const CsvLayout>(ReadCsvLayout(lines_, expected));
  }

  void Read(std::vector<Item>& items) override {
    const auto block = std::make_shared<CsvBlock>();
    block->layout = layout_;
    block->header = layout_->header;
    const auto add = [&](std::string_view record, int64_t line) {
      items.push_back(
          {.content = Fingerprint64(record), .line = line, .block = block, .row = std::ssize(block->starts) - 1});
      block->starts.push_back(block->text.append(record).size());
    };
    while (items.size() < kRowsPerBlock && block->text.size() < kBytesPerBlock) {
      const std::optional<std::string_view> line = lines_.Next();
      if (!line) return RemarkOnEnd();
      const int64_t number = lines_.line_number();
      if (IsEmptyRow(*line, layout_->dialect.delimiter)) {
        HoldEmptyRow(*line);
        continue;
      }
      for (const int64_t empty : empty_rows_) add("", empty);
      empty_rows_.clear();
      last_start_ = line->substr(0, 14);
      if (is_paired_ && blank_line_ > 0) lines_.WarnOfBlankLine(std::exchange(blank_line_, 0));
      if (line->find('"') == std::string_view::npos) {
        add(*line, number);
      } else {
        add(WholeCsvRecord(std::string(*line), lines_, layout_->dialect, layout_->field_count), number);
      }
    }
  }

 private:
  void HoldEmptyRow(std::string_view line) {
    if (skips_empty_rows_) return;
    const bool is_row = layout_->field_count == 1 || line.find(layout_->dialect.delimiter) != std::string_view::npos;
    if (is_row) empty_rows_.push_back(lines_.line_number());
    if (!is_row && blank_line_ == 0) blank_line_ = lines_.line_number();
  }

  void RemarkOnEnd() {
    const std::string label =
        LowerCase(std::string(Trimmed(last_start_.substr(0, last_start_.find(layout_->dialect.delimiter)))));
    if (layout_->field_count > 1 && (label == "total" || label == "totals" || label == "sum" || label == "grand total"))
      WarnOnce(fmt::format("{}: its last row looks like totals, and is run as any other", lines_.path()), "totals");
    if (layout_->field_count > 1 && !empty_rows_.empty()) {
      NoteOnce(fmt::format("{}: it ends in {} of empty cells, and those give no results", lines_.path(),
                           Counted(std::ssize(empty_rows_), "row")),
               "empty rows");
    }
    empty_rows_.clear();
  }

  LineReader lines_;
  bool skips_empty_rows_;
  bool is_paired_;
  std::shared_ptr<const CsvLayout> layout_;
  std::vector<int64_t> empty_rows_;  // Their lines, until a row follows.
  int64_t blank_line_ = 0;
  std::string last_start_;  // Of the last row.
};

}  // namespace

std::unique_ptr<RowReader> ReadCsvRows(RowFile file) { return std::make_unique<CsvRows>(std::move(file)); }

}  // namespace tensorctl
