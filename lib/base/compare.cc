#include "lib/base/compare.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "lib/base/cast.h"
#include "lib/base/elements.h"
#include "lib/base/value_range.h"

namespace tensorctl {
namespace {

using Complex = std::complex<double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double Distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? kInfinity : std::abs(a - b);
}

void Record(Comparison::Worst& worst, double error, int64_t index) {
  if (error > worst.error) worst = {error, index};
}

void CompareNumbers(const Tensor& actual, const Tensor& expected, int64_t first, Tolerance tolerance,
                    Comparison& result) {
  const bool is_exact = !kInexactTypes.contains(actual.dtype()) && !kInexactTypes.contains(expected.dtype());
  const Tensor wide[] = {Cast(actual, DType::kComplex128).Aligned(), Cast(expected, DType::kComplex128).Aligned()};
  // A double cannot tell large integers apart.
  const Tensor bits[] = {Cast(actual, DType::kInt64).Aligned(), Cast(expected, DType::kInt64).Aligned()};
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Complex a = wide[0].data<Complex>()[i];
    const Complex b = wide[1].data<Complex>()[i];
    double error = std::hypot(Distance(a.real(), b.real()), Distance(a.imag(), b.imag()));
    if (is_exact && error == 0)
      error = std::abs(static_cast<double>(bits[0].data<int64_t>()[i] - bits[1].data<int64_t>()[i]));
    if (error == 0 && (std::isnan(a.real()) || std::isnan(a.imag()))) ++result.both_nan;
    if (error == 0) continue;
    const bool is_infinite = std::isinf(error);
    const double allowed = is_exact ? tolerance.steps : tolerance.absolute + tolerance.relative * std::abs(b);
    if (is_infinite || !(error <= allowed)) ++result.differing;
    Record(result.absolute, error, first + i);
    Record(result.relative, is_infinite ? error : error / std::abs(b), first + i);
  }
}

}  // namespace

std::string BothNanText(const Comparison& comparison) {
  return fmt::format("{} {} NaN on both sides", comparison.both_nan,
                     comparison.both_nan == 1 ? "element is" : "elements are");
}

Comparison Compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  const bool are_numbers = kPlainTypes.contains(actual.dtype()) && kPlainTypes.contains(expected.dtype());
  const bool are_strings = actual.dtype() == DType::kString && expected.dtype() == DType::kString;
  if (Identical(actual, expected))
    return {.both_nan = kInexactTypes.contains(actual.dtype()) ? std::min(RangeOf(actual).nans, actual.size()) : 0};
  if (actual.shape() != expected.shape() || (!are_numbers && !are_strings)) {
    return {false,
            fmt::format("{} {} against {} {}", actual.dtype(), actual.shape(), expected.dtype(), expected.shape())};
  }

  Comparison result;
  constexpr int64_t kBlock = 4096;  // Keeps the widened copies in the cache.
  for (int64_t first = 0; are_numbers && first < actual.size(); first += kBlock) {
    const Shape block{std::min(kBlock, actual.size() - first)};
    CompareNumbers(actual.Part(first, block), expected.Part(first, block), first, tolerance, result);
  }
  int64_t shown = result.absolute.index;
  for (int64_t i = 0; are_strings && i < actual.size(); ++i) {
    if (actual.data<std::string>()[i] != expected.data<std::string>()[i] && result.differing++ == 0) shown = i;
  }
  result.same = result.differing == 0;
  if (result.same) return result;

  result.description =
      fmt::format("{} of {} values differ; at {} {} against {}", result.differing, actual.size(),
                  IndexText(actual.shape(), shown), ElementText(actual, shown), ElementText(expected, shown));
  if (are_numbers) {
    result.description +=
        fmt::format(", the largest error ({:.3g}); the largest relative error is {:.3g}, at {}", result.absolute.error,
                    result.relative.error, IndexText(actual.shape(), std::max<int64_t>(result.relative.index, 0)));
  }
  return result;
}

}  // namespace tensorctl
