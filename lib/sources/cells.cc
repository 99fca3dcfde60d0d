#include "lib/sources/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "lib/base/exact_cast.h"
#include "lib/base/text.h"
#include "lib/ops/strings/number.h"

namespace tensorctl {
namespace {

std::optional<double> WholeDouble(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string_view WithoutPlus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

// As in 1.234.567, with that separator.
bool HasGroupedThousands(std::string_view text, char separator) {
  const std::vector<std::string_view> groups = SplitText(text.substr(text.starts_with('-') ? 1 : 0), separator);
  const auto is_group = [](std::string_view digits) { return digits.size() == 3 && ParseInteger(digits) >= 0; };
  return groups.size() > 1 && groups[0].size() <= 3 && !groups[0].starts_with('0') && ParseInteger(groups[0]) > 0 &&
         std::all_of(groups.begin() + 1, groups.end(), is_group);
}

// Nothing if it has a separator that groups no thousands.
std::optional<double> GroupedNumber(std::string_view text, char decimal, char separator) {
  const std::string_view whole = text.substr(0, text.find(decimal));
  if (whole.find(separator) != std::string_view::npos && !HasGroupedThousands(whole, separator)) return std::nullopt;
  std::string number(whole);
  std::erase(number, separator);
  if (whole.size() < text.size()) number.append(".").append(text.substr(whole.size() + 1));
  return WholeDouble(number);
}

// Some locales' spreadsheets write a typographic minus, and no-break spaces between thousands.
std::string PlainSigns(std::string_view cell) {
  std::string text(WithoutPlus(Trimmed(cell)));
  for (const auto& [sign, plain] :
       {std::pair<std::string_view, const char*>("\u2212", "-"), {"\u00a0", ""}, {"\u202f", ""}}) {
    for (size_t at = 0; (at = text.find(sign, at)) != std::string::npos;) text.replace(at, sign.size(), plain);
  }
  return text;
}

Tensor CellValue(const std::string& cell, DecimalMark mark, DType dtype) {
  if (dtype == DType::kString || dtype == DType::kUnknown) return Tensor::Scalar(cell);
  const std::string_view text = WithoutPlus(Trimmed(cell));
  Require(!text.empty(), "the cell is empty");
  if (text == "TRUE" || text == "True" || text == "FALSE" || text == "False")
    return ExactCast(Tensor::Scalar(text[0] == 'T'), dtype);
  const bool is_float = (kFloats | kHalves).contains(dtype);
  if (const std::optional<int64_t> integer = ParseInteger(text); integer && !is_float)
    return ExactCast(Tensor::Scalar(*integer), dtype);
  constexpr double kLargestExact = 0x1p53;
  if (const std::optional<double> number = NumberInCell(text, mark);
      number && (is_float || std::abs(*number) < kLargestExact))
    return ExactCast(Tensor::Scalar(*number), dtype);
  if (text.starts_with('[')) return OpenJsonLiteral(text).read(dtype);
  Require(HasDecimalPoint(mark) || text.find('.') == std::string_view::npos,
          "\"{:.80}\" has a point, in a file whose numbers have a decimal comma", text);
  Require(text.find(',') == std::string_view::npos,
          "\"{:.80}\" is not a number, or its column does not show whether a comma is decimal or groups thousands; "
          "save it with decimal points and no groups",
          text);
  if (!is_float && (text.starts_with('{') || text == "true" || text == "false" ||
                    text.find_first_not_of("0123456789") == std::string_view::npos))
    return OpenJsonLiteral(text).read(dtype);
  Require(is_float, "\"{:.80}\" is not a valid {}", text, dtype);
  Tensor number(DType::kFloat64, {});
  ParseElement(text, number, 0);
  return ExactCast(number, dtype);
}

}  // namespace

std::optional<DecimalMark> DecimalMarkOf(std::string_view cell) {
  const std::string text = PlainSigns(cell);
  const bool has_point = GroupedNumber(text, '.', ',').has_value();
  if (has_point == GroupedNumber(text, ',', '.').has_value()) return std::nullopt;
  return has_point ? DecimalMark::kGroupedPoint : DecimalMark::kComma;
}

std::optional<double> NumberInCell(std::string_view cell, DecimalMark mark) {
  if (HasDecimalPoint(mark)) {
    if (const std::optional<double> number = WholeDouble(cell)) return number;
  }
  const std::string text = PlainSigns(cell);
  const std::optional<double> with_point = GroupedNumber(text, '.', ',');
  const std::optional<double> with_comma = GroupedNumber(text, ',', '.');
  switch (mark) {
    case DecimalMark::kPoint:
      return with_comma && text.find(',') != std::string::npos ? std::nullopt : with_point;
    case DecimalMark::kUnsure:
      return with_point && with_comma && with_point != with_comma ? std::nullopt : with_point ? with_point : with_comma;
    default:
      return mark == DecimalMark::kComma ? with_comma : with_point;
  }
}

TensorSource CellSource(std::string name, std::string cell, DecimalMark mark) {
  return {std::move(name), [cell = std::move(cell), mark](DType dtype) { return CellValue(cell, mark, dtype); }};
}

}  // namespace tensorctl
