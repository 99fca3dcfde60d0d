// Element types, and sets of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/error.h"

namespace tensorctl {

// The numbers are those of TensorFlow's DataType. An attribute may hold one that is not listed: a
// type that we do not implement, or a reference type (100 more than its base type).
enum class DType : int32_t {
  kUnknown = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQInt8 = 11,
  kQUInt8 = 12,
  kQInt32 = 13,
  kBFloat16 = 14,
  kQInt16 = 15,
  kQUInt16 = 16,
  kUInt16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kResource = 20,
  kVariant = 21,
  kUInt32 = 22,
  kUInt64 = 23,
};
inline constexpr int kDTypeCount = 24;

// Usable as a template argument.
struct DTypeSet {
  uint32_t bits = 0;

  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (DType dtype : dtypes) bits |= 1U << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const {
    return static_cast<uint32_t>(dtype) < kDTypeCount && (bits >> static_cast<int>(dtype) & 1) != 0;
  }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits |= bits;
    return other;
  }
};

inline constexpr DTypeSet kHalves{DType::kFloat16, DType::kBFloat16};
inline constexpr DTypeSet kFloats{DType::kFloat32, DType::kFloat64};
inline constexpr DTypeSet kComplexes{DType::kComplex64, DType::kComplex128};
inline constexpr DTypeSet kIndexTypes{DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kSignedInts{DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kUnsignedInts{DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};
inline constexpr DTypeSet kQuantized{DType::kQInt8, DType::kQUInt8, DType::kQInt16, DType::kQUInt16, DType::kQInt32};
inline constexpr DTypeSet kBools{DType::kBool};
inline constexpr DTypeSet kStrings{DType::kString};
inline constexpr DTypeSet kHandles{DType::kResource, DType::kVariant};
inline constexpr DTypeSet kInts = kSignedInts | kUnsignedInts;
// These two leave out the half types, which kernels normally get widened to float32.
inline constexpr DTypeSet kReals = kInts | kFloats;
inline constexpr DTypeSet kNumbers = kReals | kComplexes;
// The types whose elements are just bytes.
inline constexpr DTypeSet kPlainTypes = kNumbers | kHalves | kQuantized | kBools;
inline constexpr DTypeSet kAllTypes = kPlainTypes | kStrings | kHandles;

// Bytes per element in memory. Refuses a dtype that we do not implement.
size_t SizeOf(DType dtype);

// float32 for float32_ref; any other type unchanged.
constexpr DType WithoutRef(DType dtype) { return static_cast<DType>(static_cast<int32_t>(dtype) % 100); }

// The plain integer type that a quantized one is stored as; any other type unchanged.
DType StorageType(DType dtype);

// NumPy's name: "float32".
std::string ToString(DType dtype);
std::string ToString(DTypeSet dtypes);

// Takes NumPy's names and TensorFlow's ("float", "double", "half").
std::optional<DType> ParseDType(std::string_view name);

}  // namespace tensorctl

template <>
struct fmt::formatter<tensorctl::DType> : tensorctl::ToStringFormatter {};
