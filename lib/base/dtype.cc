#include "lib/base/dtype.h"

#include <memory>

namespace tensorctl {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

constexpr size_t kHandleSize = sizeof(std::shared_ptr<void>);

// Indexed by DType. A size of 0 marks a type that we can only name.
constexpr DTypeFacts kFacts[] = {
    {"unknown", 0},
    {"float32", 4},
    {"float64", 8},
    {"int32", 4},
    {"uint8", 1},
    {"int16", 2},
    {"int8", 1},
    {"string", sizeof(std::string)},
    {"complex64", 8},
    {"int64", 8},
    {"bool", 1},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2},
    {"qint16", 2},
    {"quint16", 2},
    {"uint16", 2},
    {"complex128", 16},
    {"float16", 2},
    {"resource", kHandleSize},
    {"variant", kHandleSize},
    {"uint32", 4},
    {"uint64", 8},
    {"float8_e5m2", 0},
    {"float8_e4m3fn", 0},
    {"float8_e4m3fnuz", 0},
    {"float8_e4m3b11fnuz", 0},
    {"float8_e5m2fnuz", 0},
    {"int4", 0},
    {"uint4", 0},
};

}  // namespace

size_t SizeOf(DType dtype) {
  if (!kAllTypes.contains(dtype)) FailUnsupported("dtype {} is not supported", dtype);
  return kFacts[static_cast<int>(dtype)].size;
}

DType StorageType(DType dtype) {
  switch (dtype) {
    case DType::kQInt8:
      return DType::kInt8;
    case DType::kQUInt8:
      return DType::kUInt8;
    case DType::kQInt16:
      return DType::kInt16;
    case DType::kQUInt16:
      return DType::kUInt16;
    case DType::kQInt32:
      return DType::kInt32;
    default:
      return dtype;
  }
}

std::string ToString(DType dtype) {
  const auto base = static_cast<size_t>(WithoutRef(dtype));
  if (base >= std::size(kFacts)) return fmt::format("number {}", static_cast<int32_t>(dtype));
  return fmt::format("{}{}", kFacts[base].name, WithoutRef(dtype) == dtype ? "" : "_ref");
}

std::string ToString(DTypeSet dtypes) {
  std::string text;
  for (int i = 1; i < kDTypeCount; ++i) {
    if (!dtypes.contains(static_cast<DType>(i))) continue;
    if (!text.empty()) text += ", ";
    text += kFacts[i].name;
  }
  return text;
}

std::optional<DType> ParseDType(std::string_view name) {
  if (name == "float") return DType::kFloat32;
  if (name == "double") return DType::kFloat64;
  if (name == "half") return DType::kFloat16;
  for (int i = 1; i < kDTypeCount; ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tensorctl
