// From a dtype known at run time to a C++ type:
//
//   Dispatch<kFloats | kComplexes>(x.dtype(), [&]<class T>() { Scale(x.values<T>()); });
//
// The lambda is compiled once per type in the set, so keep it to the innermost loop.
#pragma once

#include <bit>
#include <complex>
#include <string>
#include <tuple>
#include <type_traits>

#include "lib/base/tensor.h"

namespace tensorctl {

// Indexed by DType.
using ElementTypes = std::tuple<void*, float, double, int32_t, uint8_t, int16_t, int8_t, std::string,
                                std::complex<float>, int64_t, bool, int8_t, uint8_t, int32_t, BFloat16, int16_t,
                                uint16_t, uint16_t, std::complex<double>, Float16, Handle, Handle, uint32_t, uint64_t>;

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <uint32_t kBits, class Function>
[[gnu::always_inline]] inline decltype(auto) DispatchAmong(DType dtype, Function& function) {
  constexpr int kFirst = std::countr_zero(kBits);
  constexpr uint32_t kRest = kBits & (kBits - 1);
  if constexpr (kRest != 0) {
    if (static_cast<int>(dtype) != kFirst) return DispatchAmong<kRest>(dtype, function);
  }
  return function.template operator()<std::tuple_element_t<kFirst, ElementTypes>>();
}

// Returns what the lambda does, which must be one type. A dtype outside the set is refused as unsupported.
template <DTypeSet kSet, class Function>
decltype(auto) Dispatch(DType dtype, Function&& function) {
  if (!kSet.contains(dtype)) FailUnsupported("dtype {} is not supported", dtype);
  return DispatchAmong<kSet.bits>(dtype, function);
}

// For code that only moves elements: T is some type of the elements' size, or std::string or Handle.
// T{} is the dtype's zero.
template <class Function>
decltype(auto) DispatchBySize(DType dtype, Function&& function) {
  if (dtype == DType::kString) return function.template operator()<std::string>();
  if (kHandles.contains(dtype)) return function.template operator()<Handle>();
  switch (SizeOf(dtype)) {
    case 1:
      return function.template operator()<uint8_t>();
    case 2:
      return function.template operator()<uint16_t>();
    case 4:
      return function.template operator()<uint32_t>();
    case 8:
      return function.template operator()<uint64_t>();
    default:
      return function.template operator()<std::complex<double>>();
  }
}

}  // namespace tensorctl
