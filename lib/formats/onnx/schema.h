// The fields of ONNX's messages that we read or write. As with a GraphDef, the wire format is used directly, so that
// weights stay in the mapped file.
#pragma once

#include <cstdint>
#include <utility>

#include "lib/base/dtype.h"

namespace tensorctl::onnx {

enum ModelField { kIrVersion = 1, kProducerName = 2, kModelGraph = 7, kOpsetImport = 8 };
enum OpsetField { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField {
  kGraphNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
  kSparseInitializer = 15
};
enum NodeField { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kOpType = 4, kNodeAttribute = 5, kNodeDomain = 7 };

enum AttributeField {
  kAttributeName = 1,
  kAttributeFloat = 2,
  kAttributeInt = 3,
  kAttributeString = 4,
  kAttributeTensor = 5,
  kAttributeGraph = 6,
  kAttributeFloats = 7,
  kAttributeInts = 8,
  kAttributeStrings = 9,
  kAttributeType = 20,  // The number of the field that has the value, less 1.
};

enum ValueInfoField { kValueName = 1, kValueType = 2 };
enum TypeField { kTensorType = 1 };
enum TensorTypeField { kElementType = 1, kTensorShape = 2 };
enum ShapeField { kShapeDim = 1 };
enum DimField { kDimValue = 1, kDimParam = 2 };

enum TensorField {
  kTensorDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,  // Also of narrower types, and the bits of halves.
  kStringData = 6,
  kInt64Data = 7,
  kTensorName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,  // Pairs of strings: location, offset and length.
  kDataLocation = 14,  // 1 if external.
};

inline constexpr std::pair<int64_t, DType> kDataTypes[] = {
    {1, DType::kFloat32},  {2, DType::kUInt8},   {3, DType::kInt8},    {4, DType::kUInt16},    {5, DType::kInt16},
    {6, DType::kInt32},    {7, DType::kInt64},   {8, DType::kString},  {9, DType::kBool},      {10, DType::kFloat16},
    {11, DType::kFloat64}, {12, DType::kUInt32}, {13, DType::kUInt64}, {16, DType::kBFloat16},
};

inline constexpr int kOldestOpset = 13;
inline constexpr int kDefaultOpset = 20;  // The first that has Gelu.
inline constexpr int kNewestOpset = 21;   // ONNX Runtime lacks some ops of 22.

}  // namespace tensorctl::onnx
