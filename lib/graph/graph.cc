#include "lib/graph/graph.h"

#include <charconv>

namespace tensorctl {

TensorName TensorName::Parse(std::string_view text) {
  if (text.starts_with('^')) return {text.substr(1), kControl};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {text, 0};
  int output = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, output);
  if (error != std::errc() || stop != end || output < 0) return {text, 0};
  return {text.substr(0, colon), output};
}

std::string ToString(const TensorName& name) {
  if (name.output == TensorName::kControl) return fmt::format("^{}", name.node);
  return fmt::format("{}:{}", name.node, name.output);
}

}  // namespace tensorctl
