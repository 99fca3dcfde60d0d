// What a matmul or convolution does to its results before they leave the cache:
//
//   out = activation(clamp(sum * scale[column] + bias[column] + residual, low, high))
//   out = out * late_scale[column] + late_bias[column] + late residual
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/common/float_function.h"

namespace tensorctl::cpu {

inline constexpr int kMostLanes = 16;  // Floats in the widest vector.

struct Epilogue {
  // One that changes nothing. The vectors get room for a whole vector past the last column.
  explicit Epilogue(int64_t columns) : scale(columns + kMostLanes, 1.0F), bias(columns + kMostLanes, 0.0F) {}

  std::vector<float> scale;
  std::vector<float> bias;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  FloatFunction activation = FloatFunction::kIdentity;
  std::vector<float> slope;  // Per column, for kLeaky.
  // For the CPU alone. The vectors are empty if they are not needed, and the residual is added early or late.
  std::vector<float> late_scale;
  std::vector<float> late_bias;
  bool has_late_residual = false;
};

// Where results go. Column `first_column` of the epilogue is the first at `data`.
struct Destination {
  float* data = nullptr;
  int64_t row_stride = 0;
  const Epilogue* epilogue = nullptr;  // May be null for a matmul.
  const float* residual = nullptr;     // Null, or laid out as `data` is.
  int64_t first_column = 0;

  Destination At(int64_t row, int64_t column) const {
    const int64_t offset = row * row_stride + column;
    return {data + offset, row_stride, epilogue, residual != nullptr ? residual + offset : nullptr,
            first_column + column};
  }
};

}  // namespace tensorctl::cpu
