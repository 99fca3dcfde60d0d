#include "lib/codecs/csv.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tensorctl {
namespace {

bool StartsFormula(std::string_view text) { return text.substr(0, 1).find_first_of("=+-@\t\r") == 0; }

}  // namespace

CsvDialect CsvDialectOf(std::string_view header, std::optional<char> delimiter) {
  CsvDialect dialect{delimiter.value_or(',')};
  size_t most = 1;
  CsvFields fields;
  for (const char candidate : std::string_view(delimiter ? "" : ",;\t")) {
    fields.Split(header, {candidate, true});
    const size_t count = fields.has_stray_quote() ? 0 : fields.size();
    if (count > most) dialect.delimiter = candidate;
    most = std::max(most, count);
  }
  const std::vector<std::string_view> names = SplitText(header, dialect.delimiter);
  dialect.is_padded = names.size() > 1 && std::all_of(names.begin() + 1, names.end(),
                                                      [](std::string_view name) { return name.starts_with(' '); });
  return dialect;
}

// Leaves `rest` at the delimiter after the field, if it is a quoted one.
bool CsvFields::TakeQuoted(std::string_view& rest, char delimiter) {
  const size_t start = unquoted_.size();
  size_t at = 1;
  for (;;) {
    const size_t quote = rest.find('"', at);
    if (quote == std::string_view::npos) {
      is_open_ = true;
      unquoted_.resize(start);
      return false;
    }
    const bool is_doubled = rest.substr(quote + 1).starts_with('"');
    unquoted_ += rest.substr(at, quote - at + (is_doubled ? 1 : 0));
    at = quote + (is_doubled ? 2 : 1);
    if (!is_doubled) break;
  }
  at = std::min(rest.find_first_not_of(' ', at), rest.size());
  if (at < rest.size() && rest[at] != delimiter) {
    has_stray_quote_ = true;
    unquoted_.resize(start);
    return false;
  }
  fields_.push_back(std::string_view(unquoted_).substr(start));
  rest.remove_prefix(at);
  return true;
}

void CsvFields::Split(std::string_view record, CsvDialect dialect) {
  fields_.clear();
  unquoted_.clear();
  unquoted_.reserve(record.size());  // So that it never moves.
  is_open_ = false;
  has_stray_quote_ = false;
  for (std::string_view rest = record;; rest.remove_prefix(1)) {
    while (dialect.is_padded && rest.starts_with(' ')) rest.remove_prefix(1);
    if (!rest.starts_with('"') || is_open_ || !TakeQuoted(rest, dialect.delimiter)) {
      const size_t end = std::min(rest.find(dialect.delimiter), rest.size());
      fields_.push_back(rest.substr(0, end));
      rest.remove_prefix(end);
    }
    if (rest.empty()) return;
  }
}

std::string CsvField(std::string_view text) {
  const auto is_special = [](char c) {
    return c == ',' || c == ';' || c == '\t' || c == '"' || c == '\r' || c == '\n';
  };
  if (std::ranges::none_of(text, is_special)) return std::string(text);
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

std::string CsvText(std::string_view text) { return CsvField(StartsFormula(text) ? '\'' + std::string(text) : text); }

std::string_view WithoutFormulaGuard(std::string_view field) {
  return field.starts_with('\'') && StartsFormula(field.substr(1)) ? field.substr(1) : field;
}

}  // namespace tensorctl
