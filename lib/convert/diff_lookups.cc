#include "lib/convert/diff_lookups.h"

#include <algorithm>
#include <map>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

// The rows of the values, by their keys as JSON.
std::map<std::string, Tensor> EntriesByKey(const TableEntries& table) {
  const auto row = [](const Tensor& tensor, int64_t i) {
    const Shape shape = tensor.shape().Slice(1);
    return tensor.Part(i * shape.size(), shape);
  };
  std::map<std::string, Tensor> entries;
  for (int64_t i = 0; table.keys.rank() > 0 && i < table.keys.shape()[0]; ++i)
    entries[JsonTensor(row(table.keys, i))] = row(table.values, i);
  return entries;
}

}  // namespace

std::string DescribeAssets(const std::string& a_path, const std::string& b_path) {
  const bool has_a = IsRegularFile(a_path);
  if (has_a != IsRegularFile(b_path)) return fmt::format("its file is missing in {}", has_a ? "B" : "A");
  if (!has_a) return "";
  const Bytes a = MapFile(a_path);
  const Bytes b = MapFile(b_path);
  if (a.view == b.view) return "";
  const size_t at = std::ranges::mismatch(a.view, b.view).in1 - a.view.begin();
  const std::string sizes =
      a.view.size() != b.view.size() ? fmt::format("{} against {} bytes; ", a.view.size(), b.view.size()) : "";
  if (!IsUtf8(a.view) || !IsUtf8(b.view)) return fmt::format("{}they differ from byte {} on", sizes, at);
  const std::string_view before = a.view.substr(0, at);
  const size_t start = before.rfind('\n') + 1;
  const auto line = [&](std::string_view text) {
    return start < text.size() ? fmt::format("{:.60}", JsonString(text.substr(start, text.find('\n', start) - start)))
                               : "the end";
  };
  return fmt::format("{}line {} is {} against {}", sizes, std::ranges::count(before, '\n') + 1, line(a.view),
                     line(b.view));
}

std::string DescribeTables(const TableEntries& a, const TableEntries& b, Tolerance tolerance) {
  if (Identical(a.keys, b.keys) && Identical(a.values, b.values)) return "";
  std::map<std::string, Tensor> others = EntriesByKey(b);
  int64_t count = 0;
  std::string first;
  for (const auto& [key, value] : EntriesByKey(a)) {
    const auto other = others.extract(key);
    if ((other && Compare(value, other.mapped(), tolerance).same) || ++count > 1) continue;
    first = other
                ? fmt::format("{:.60} gives {:.60} against {:.60}", key, JsonTensor(value), JsonTensor(other.mapped()))
                : fmt::format("{:.60} is only in A", key);
  }
  if (count == 0 && !others.empty()) first = fmt::format("{:.60} is only in B", others.begin()->first);
  count += std::ssize(others);
  return count == 0 ? "" : fmt::format("it differs in {}: {}", Counted(count, "key"), first);
}

}  // namespace tensorctl
