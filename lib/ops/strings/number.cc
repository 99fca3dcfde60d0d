#include "lib/ops/strings/number.h"

#include <charconv>
#include <cstdlib>

#include "lib/base/dispatch.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

template <class T>
bool Parse(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return true;
  if constexpr (std::is_floating_point_v<T>) {
    // Hexadecimal, and values that round to zero or infinity.
    const std::string terminated(text);
    char* stop = nullptr;
    value = static_cast<T>(std::strtod(terminated.c_str(), &stop));
    return !text.empty() && stop == terminated.c_str() + terminated.size();
  }
  return false;
}

}  // namespace

void ParseElement(std::string_view text, Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) {
    tensor.mutable_data<std::string>()[index] = text;
    return;
  }
  const bool parsed = Dispatch<kFloats | kIndexTypes | DTypeSet{DType::kUInt32, DType::kUInt64}>(
      tensor.dtype(), [&]<class T>() { return Parse(Trimmed(text), tensor.mutable_data<T>()[index]); });
  if (!parsed) Fail("\"{}\" is not a valid {}", Printable(text.substr(0, 80)), tensor.dtype());
}

}  // namespace tensorctl
