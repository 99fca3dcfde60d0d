// CSV as spreadsheets write and read it (RFC 4180).
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

// The commonest of comma, semicolon and tab outside quotes.
char CsvDelimiterOf(std::string_view header);

// Whether a space follows every delimiter of the header, as in "a, b", so that it is no part of the fields either.
bool IsPaddedCsv(std::string_view header, char delimiter);

// Whether the text ends inside a quoted field, so that the next line belongs to the same record. `is_open` says
// whether it starts inside one.
bool EndsInsideQuotes(std::string_view line, char delimiter, bool is_open, bool is_padded = false);

std::vector<std::string> SplitCsvRecord(std::string_view record, char delimiter, bool is_padded = false);

// Quoted if it has to be.
std::string CsvField(std::string_view text);
// The same, with an apostrophe before text that a spreadsheet would take for a formula.
std::string CsvText(std::string_view text);

}  // namespace tensorctl
