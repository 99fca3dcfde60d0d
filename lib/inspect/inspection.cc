#include "lib/inspect/inspection.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tensorctl {

std::string TableText(const std::vector<TableRow>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += alignments[i] == '<' ? fmt::format("  {:<{}}", row[i], widths[i])
                                   : fmt::format("  {:>{}}", row[i], widths[i]);
    text += PrintableLine(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return text;
}

std::string StringsJson(std::vector<std::string> texts) {
  for (std::string& text : texts) text = JsonString(text);
  return JsonList(texts);
}

JsonObject TensorJson(std::string_view name, DType dtype, const Shape& shape) {
  JsonObject object;
  return object.AddString("name", name).AddString("dtype", ToString(dtype)).Add("shape", JsonShape(shape));
}

}  // namespace tensorctl
