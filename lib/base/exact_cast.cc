#include "lib/base/exact_cast.h"

#include <cmath>
#include <complex>

#include "lib/base/cast.h"
#include "lib/base/elements.h"

namespace tensorctl {
namespace {

bool IsRounding(double from, double to) { return std::isfinite(from) == std::isfinite(to); }

// The first element that the cast changed by more than is allowed, or -1.
int64_t FindLoss(const Tensor& from, const Tensor& to) {
  const bool may_round = kInexactTypes.contains(from.dtype()) && kInexactTypes.contains(to.dtype());
  const Tensor wide_from = Cast(from, DType::kComplex128);
  const Tensor wide_to = Cast(to, DType::kComplex128);
  // A double cannot tell large integers apart, but the way back can.
  const bool is_long = from.dtype() == DType::kInt64 || from.dtype() == DType::kUInt64;
  const Tensor back = is_long ? Cast(to, from.dtype()) : Tensor();
  for (int64_t i = 0; i < from.size(); ++i) {
    const auto a = wide_from.data<std::complex<double>>()[i];
    const auto b = wide_to.data<std::complex<double>>()[i];
    const bool keeps_imaginary = kComplexes.contains(to.dtype()) ? IsRounding(a.imag(), b.imag()) : a.imag() == 0;
    if (may_round ? !IsRounding(a.real(), b.real()) || !keeps_imaginary : a != b) return i;
    if (is_long && back.data<int64_t>()[i] != from.data<int64_t>()[i]) return i;
  }
  return -1;
}

}  // namespace

Tensor ExactCast(const Tensor& tensor, DType dtype) {
  if (dtype == DType::kUnknown || dtype == tensor.dtype()) return tensor;
  if (tensor.size() == 0) return {dtype, tensor.shape()};
  Require(kPlainTypes.contains(tensor.dtype()) && kPlainTypes.contains(dtype), "found {} where {} is needed",
          tensor.dtype(), dtype);
  Tensor result = Cast(tensor, dtype);
  constexpr int64_t kBlock = 4096;  // Keeps the widened copies in the cache.
  for (int64_t first = 0; first < tensor.size(); first += kBlock) {
    const Shape block{std::min(kBlock, tensor.size() - first)};
    const int64_t lost = FindLoss(tensor.Part(first, block), result.Part(first, block));
    if (lost < 0) continue;
    Fail("the value {}{} does not fit {}", ElementText(tensor, first + lost),
         tensor.rank() > 0 ? " at " + IndexText(tensor.shape(), first + lost) : "", dtype);
  }
  return result;
}

}  // namespace tensorctl
