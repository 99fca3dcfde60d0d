// What the top of a CSV file says about the rest: where its header is, and how its cells are written.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/codecs/csv.h"
#include "lib/sources/cells.h"
#include "lib/sources/item.h"
#include "lib/sources/line_reader.h"

namespace tensorctl {

struct CsvLayout {
  CsvDialect dialect;
  size_t field_count = 0;
  // Of the columns that have names. One with none, such as the index that pandas writes, is left out.
  std::shared_ptr<const Header> header;
  std::vector<size_t> fields;
  std::vector<DecimalMark> marks;
};

// Leaves `lines` at the first row. `expected` are the folded names that a header is likely to have.
CsvLayout ReadCsvLayout(LineReader& lines, const std::set<std::string>& expected);

// The record that starts with that line, which is the last one read. If a quote in it is a stray one, it is the line
// alone, and the lines after it are records of their own. Any number of fields is right if `field_count` is 0.
std::string WholeCsvRecord(std::string line, LineReader& lines, CsvDialect dialect, size_t field_count);

}  // namespace tensorctl
