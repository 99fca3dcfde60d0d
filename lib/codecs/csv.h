// CSV as spreadsheets write and read it (RFC 4180).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

struct CsvDialect {
  char delimiter = ',';
  bool is_padded = false;  // A space follows every delimiter, as in "a, b", and is no part of a field.
};

// Unless the delimiter is known, it is the commonest of comma, semicolon and tab outside quotes.
CsvDialect CsvDialectOf(std::string_view header, std::optional<char> delimiter = std::nullopt);

// The fields of a record. A field is quoted only if it both starts and ends with a quote. Any other quote is a letter,
// as in 5" disk.
class CsvFields {
 public:
  // The fields are valid while the record is, and until the next call.
  void Split(std::string_view record, CsvDialect dialect);

  size_t size() const { return fields_.size(); }
  std::string_view operator[](size_t i) const { return fields_[i]; }

  bool is_open() const { return is_open_; }                  // A quote starts a field, and nothing closes it.
  bool has_stray_quote() const { return has_stray_quote_; }  // One that does is closed in the middle of a field.

 private:
  bool TakeQuoted(std::string_view& rest, char delimiter);

  std::vector<std::string_view> fields_;
  std::string unquoted_;
  bool is_open_ = false;
  bool has_stray_quote_ = false;
};

// Quoted if it has to be.
std::string CsvField(std::string_view text);
// The same, with an apostrophe before text that a spreadsheet would take for a formula.
std::string CsvText(std::string_view text);
// The text without that apostrophe.
std::string_view WithoutFormulaGuard(std::string_view field);

}  // namespace tensorctl
