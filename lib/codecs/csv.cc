#include "lib/codecs/csv.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

// A quote opens only at the start of a field; elsewhere it is a letter, as in 5" disk.
template <class Letter, class EndField>
bool Scan(std::string_view text, char delimiter, bool is_padded, bool is_open, const Letter& letter,
          const EndField& end_field) {
  bool at_start = !is_open;
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_padded && at_start && text[i] == ' ') continue;
    const bool is_quote = text[i] == '"';
    const bool ends_field = !is_open && text[i] == delimiter;
    if (ends_field) {
      end_field();
    } else if (is_quote && is_open && i + 1 < text.size() && text[i + 1] == '"') {
      letter(text[i++]);
    } else if (is_quote && (is_open || at_start)) {
      is_open = !is_open;
    } else {
      letter(text[i]);
    }
    at_start = ends_field;
  }
  return is_open;
}

}  // namespace

char CsvDelimiterOf(std::string_view header) {
  char best = ',';
  int most = 0;
  for (const char delimiter : {',', ';', '\t'}) {
    int count = 0;
    Scan(
        header, delimiter, false, false, [](char) {}, [&] { ++count; });
    if (count > most) best = delimiter;
    most = std::max(most, count);
  }
  return best;
}

bool IsPaddedCsv(std::string_view header, char delimiter) {
  const std::vector<std::string_view> names = SplitText(header, delimiter);
  return names.size() > 1 &&
         std::all_of(names.begin() + 1, names.end(), [](std::string_view name) { return name.starts_with(' '); });
}

bool EndsInsideQuotes(std::string_view line, char delimiter, bool is_open, bool is_padded) {
  return Scan(
      line, delimiter, is_padded, is_open, [](char) {}, [] {});
}

std::vector<std::string> SplitCsvRecord(std::string_view record, char delimiter, bool is_padded) {
  std::vector<std::string> fields(1);
  const bool is_open = Scan(
      record, delimiter, is_padded, false, [&](char letter) { fields.back() += letter; },
      [&] { fields.emplace_back(); });
  Require(!is_open, "the quote that opens field {} is never closed", fields.size());
  return fields;
}

std::string CsvField(std::string_view text) {
  if (text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return std::string(text);
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

std::string CsvText(std::string_view text) {
  return CsvField(text.find_first_of("=+-@\t\r") == 0 ? '\'' + std::string(text) : text);
}

}  // namespace tensorctl
