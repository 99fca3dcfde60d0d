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
  kComma,   // A point then groups thousands.
  kUnsure,  // Other columns have commas, so 1.234 could be either.
};

// Nothing unless the cell shows it, as 1,5 and 0.125 do and 1,234 does not.
std::optional<DecimalMark> DecimalMarkOf(std::string_view cell);

// Nothing for anything but one finite decimal number.
std::optional<double> NumberInCell(std::string_view cell, DecimalMark mark);

// Text for a string input, and otherwise a number or JSON.
TensorSource CellSource(std::string name, std::string cell, DecimalMark mark = DecimalMark::kPoint);

}  // namespace tensorctl
