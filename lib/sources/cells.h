// From the text of a cell to a value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/codecs/tensor_file.h"

namespace tensorctl {

// How a column writes numbers.
enum class DecimalMark : uint8_t {
  kPoint,
  kGroupedPoint,  // Cells show that, so a comma groups thousands.
  kComma,         // A point then groups thousands.
  kUnsure,        // Other columns have commas, so 1.234 could be either.
};

inline bool HasDecimalPoint(DecimalMark mark) {
  return mark == DecimalMark::kPoint || mark == DecimalMark::kGroupedPoint;
}

// Nothing unless the cell shows it, as 1,5 and 0.125 do and 1,234 does not.
std::optional<DecimalMark> DecimalMarkOf(std::string_view cell);

// Nothing for anything but one finite decimal number.
std::optional<double> NumberInCell(std::string_view cell, DecimalMark mark);

// The same for most cells, and faster: up to 15 digits, with a point or a minus. Those digits and their power
// of ten are exact as doubles, so their quotient is rounded correctly.
inline bool ReadShortDecimal(std::string_view cell, double& number) {
  static constexpr double kPowers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  static constexpr double kSigns[] = {1, -1};  // A branch would be mispredicted for every other number.
  const size_t sign = cell.starts_with('-') ? 1 : 0;
  cell.remove_prefix(sign);
  if (cell.empty() || cell.size() > std::size(kPowers) || cell == ".") return false;
  int64_t digits = 0;
  size_t point = std::string_view::npos;
  for (size_t i = 0; i < cell.size(); ++i) {
    const auto digit = static_cast<uint8_t>(cell[i] - '0');
    if (digit <= 9) {
      digits = digits * 10 + digit;
    } else if (cell[i] == '.' && point == std::string_view::npos) {
      point = i;
    } else {
      return false;
    }
  }
  number = kSigns[sign] * static_cast<double>(digits) /
           kPowers[point == std::string_view::npos ? 0 : cell.size() - point - 1];
  return true;
}

// Text for a string input, and otherwise a number or JSON.
TensorSource CellSource(std::string name, std::string cell, DecimalMark mark = DecimalMark::kPoint);

}  // namespace tensorctl
