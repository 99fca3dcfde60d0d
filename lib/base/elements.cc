#include "lib/base/elements.h"

#include <cmath>
#include <complex>

#include "lib/base/cast.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

constexpr int64_t kMostShownWhole = 64;
constexpr int64_t kShownAtEachEnd = 3;
constexpr int kMostAxesShown = 5;

std::string RangeText(const Tensor& tensor) {
  const Tensor numbers = Cast(tensor, DType::kFloat64).Aligned();
  const double* values = numbers.data<double>();
  int64_t lowest = -1;
  int64_t highest = -1;
  int64_t nans = 0;
  double sum = 0;
  for (int64_t i = 0; i < numbers.size(); ++i) {
    if (std::isnan(values[i])) {
      ++nans;
      continue;
    }
    if (lowest < 0 || values[i] < values[lowest]) lowest = i;
    if (highest < 0 || values[i] > values[highest]) highest = i;
    sum += values[i];
  }
  std::string text = nans > 0 ? fmt::format("  {} NaN", nans) : "";
  if (lowest < 0) return text;
  return fmt::format("  min {}  max {} at {}  mean {:.6g}{}", ElementText(tensor, lowest), ElementText(tensor, highest),
                     IndexText(tensor.shape(), highest), sum / static_cast<double>(numbers.size() - nans), text);
}

// Lays out the part that starts at element `first` as NumPy would.
void AppendValues(const Tensor& tensor, int axis, int64_t first, std::string& text) {
  if (axis == tensor.rank()) {
    text += ElementText(tensor, first);
    return;
  }
  const int64_t count = tensor.dim(axis);
  const int64_t stride = tensor.shape().size(axis + 1, tensor.rank());
  const bool is_row = axis + 1 == tensor.rank();
  const int64_t ends = axis + 2 >= tensor.rank() ? kShownAtEachEnd : 1;
  const std::string separator = is_row ? ", " : ",\n" + std::string(axis + 3, ' ');
  text += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) text += separator;
    if (tensor.size() > kMostShownWhole && i == ends && count > 2 * ends) {
      text += "..." + separator;
      i = count - ends;
    }
    AppendValues(tensor, axis + 1, first + i * stride, text);
  }
  text += ']';
}

}  // namespace

std::string ElementText(const Tensor& tensor, int64_t index) {
  const Tensor element = tensor.Part(index, Shape()).Aligned();
  const DType dtype = StorageType(tensor.dtype());
  if (dtype == DType::kString) {
    constexpr size_t kLongest = 60;
    const auto& text = element.scalar<std::string>();
    std::string shown = PrintableLine(text.substr(0, kLongest));
    shown.back() = '"';
    return '"' + shown + (text.size() > kLongest ? "..." : "");
  }
  if (kHandles.contains(dtype)) return fmt::format("<{}>", dtype);
  if (dtype == DType::kBool) return element.scalar<bool>() ? "true" : "false";
  if (dtype == DType::kUInt64) return std::to_string(element.scalar<uint64_t>());
  if (kInts.contains(dtype)) return std::to_string(Cast(element, DType::kInt64).ToInt());
  if (dtype == DType::kFloat64) return fmt::format("{}", element.scalar<double>());
  if (!kComplexes.contains(dtype)) return fmt::format("{}", Cast(element, DType::kFloat32).scalar<float>());
  const auto value = Cast(element, DType::kComplex128).scalar<std::complex<double>>();
  return fmt::format("{:g}{:+g}j", value.real(), value.imag());
}

std::string IndexText(const Shape& shape, int64_t index) {
  std::vector<int64_t> position(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return ListText(position);
}

std::string Summary(const Tensor& tensor) {
  std::string text = fmt::format("{} {}", tensor.dtype(), tensor.shape());
  if (tensor.size() > 1 && (kReals | kHalves | kQuantized).contains(tensor.dtype())) text += RangeText(tensor);
  if (tensor.size() == 0) return text;
  text += "\n  ";
  AppendValues(tensor.rank() > kMostAxesShown ? tensor.Reshaped({tensor.size()}) : tensor, 0, 0, text);
  return text;
}

}  // namespace tensorctl
