// Kernels that compute each float32 result from the elements at its own position. One with a kWidth
// computes that many neighbours per call, and needs an innermost axis that divides by it.
#pragma once

#include "kernels/gpu/functions.h"
#include "kernels/gpu/portable.h"

namespace tensorctl::gpu {

inline constexpr int kMostProgramInputs = 20;
inline constexpr int kMostProgramSteps = 20;

// Runs a FloatProgram, so that a whole chain reads and writes memory once.
template <int kWidth>
struct Program {
  int count;
  int input_count;
  int step_count;
  Block block;
  Strides strides[kMostProgramInputs];
  FloatInstruction steps[kMostProgramSteps];
  const float* inputs[kMostProgramInputs];
  float* out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    Floats<kWidth> values[kMostProgramInputs + kMostProgramSteps];
    for (int k = 0; k < input_count; ++k) {
      const float* from = inputs[k] + block.Locate(i * kWidth, strides[k]);
      values[k] = strides[k].along[0] == 0 ? Floats<kWidth>::Splat(*from) : Floats<kWidth>::Load(from);
    }
    Floats<kWidth> result = {};
    for (int k = 0; k < step_count; ++k) {
      const Floats<kWidth> x = values[steps[k].first];
      const Floats<kWidth> y = values[steps[k].second];
      for (int j = 0; j < kWidth; ++j) result.lane[j] = Evaluate(steps[k].function, x.lane[j], y.lane[j]);
      values[input_count + k] = result;
    }
    result.Store(out + i * kWidth);
  }
};

// out = activation(clamp(sum + bias[column] + residual, low, high)). Any pointer but `out` may be null.
struct Epilogue {
  float low;
  float high;
  FloatFunction activation;
  const float* bias;
  const float* slope;  // Per column, for kLeaky.
  const float* residual;
  float* out;

  template <int kWidth>
  TENSORCTL_PORTABLE void Write(Floats<kWidth> sum, int index, int column) const {
    using Vector = Floats<kWidth>;
    const Vector shift = bias != nullptr ? Vector::Load(bias + column) : Vector{};
    const Vector extra = residual != nullptr ? Vector::Load(residual + index) : Vector{};
    const Vector second = slope != nullptr ? Vector::Load(slope + column) : Vector{};
    for (int j = 0; j < kWidth; ++j) {
      const float clamped = Smaller(Larger(sum.lane[j] + shift.lane[j] + extra.lane[j], low), high);
      sum.lane[j] = Evaluate(activation, clamped, second.lane[j]);
    }
    sum.Store(out + index);
  }
};

// Applies an epilogue in place, to the sums that a library left.
template <int kWidth>
struct Finish {
  int count;
  Divisor columns;
  Epilogue epilogue;

  TENSORCTL_PORTABLE void operator()(int i) const {
    int row = i * kWidth;
    epilogue.Write(Floats<kWidth>::Load(epilogue.out + i * kWidth), i * kWidth, columns.Split(row));
  }
};

// Each comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Compare {
  int count;
  int outcomes;
  Block block;
  Strides strides[2];
  const float* first;
  const float* second;
  uint8_t* out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    const float x = first[block.Locate(i, strides[0])];
    const float y = second[block.Locate(i, strides[1])];
    out[i] = (outcomes & (x < y ? kLess : x > y ? kGreater : x == y ? kEqual : kUnordered)) != 0;
  }
};

}  // namespace tensorctl::gpu
