// What inspect's views add themselves to, and the pieces that they share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/tensor.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {

// Each view adds itself to both forms. The text is safe for a terminal.
struct Inspection {
  std::string text;
  JsonObject json;
};

using TableRow = std::vector<std::string>;

// After an empty line. `alignments` has '<' or '>' for each column.
std::string TableText(const std::vector<TableRow>& rows, std::string_view alignments);

std::string StringsJson(std::vector<std::string> texts);
JsonObject TensorJson(std::string_view name, DType dtype, const Shape& shape);

}  // namespace tensorctl
