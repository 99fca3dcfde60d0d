// Kernels that compute each float32 result from the elements at its own position. One with a kWidth
// computes that many neighbours per call, and needs an innermost axis that divides by it.
#pragma once

#include "kernels/gpu/steps.h"

namespace tensorctl::gpu {

inline constexpr int kMostProgramInputs = 20;
inline constexpr int kMostProgramSteps = 20;

// Tensors that broadcast to one block.
struct ProgramInputs {
  int count;
  Block block;
  Strides strides[kMostProgramInputs];
  FloatArray arrays[kMostProgramInputs];

  template <int kWidth>
  TENSORCTL_PORTABLE Floats<kWidth> Read(int input, int index) const {
    const int place = block.Locate(index, strides[input]);
    const FloatArray array = arrays[input];
    return strides[input].along[0] == 0 ? Floats<kWidth>::Splat(array[place]) : array.Load<kWidth>(place);
  }
};

// Runs a FloatProgram, so that a whole chain reads and writes memory once.
template <int kWidth>
struct Program {
  int count;
  int step_count;
  Step steps[kMostProgramSteps];
  ProgramInputs inputs;
  FloatArray out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    const auto read = [&](int input) { return inputs.Read<kWidth>(input, i * kWidth); };
    out.Store(i * kWidth, RunSteps<kWidth>(steps, step_count, read));
  }
};

// out = activation(clamp(sum + bias[column] + residual, low, high)). Any array but `out` may be null.
struct Epilogue {
  float low;
  float high;
  FloatFunction activation;
  FloatArray bias;
  FloatArray slope;  // Per column, for kLeaky.
  FloatArray residual;
  FloatArray out;

  template <int kWidth>
  TENSORCTL_PORTABLE void Write(Floats<kWidth> sum, int index, int column) const {
    using Vector = Floats<kWidth>;
    const Vector shift = bias ? bias.Load<kWidth>(column) : Vector{};
    const Vector extra = residual ? residual.Load<kWidth>(index) : Vector{};
    const Vector second = slope ? slope.Load<kWidth>(column) : Vector{};
    const auto clamped =
        Vector::Of([&](int j) { return Smaller(Larger(sum.lane[j] + shift.lane[j] + extra.lane[j], low), high); });
    out.Store(index, Evaluate(activation, clamped, second));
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
    epilogue.Write(epilogue.out.Load<kWidth>(i * kWidth), i * kWidth, columns.Split(row));
  }
};

struct FindNonFinite {
  int count;
  FloatArray in;
  int* found;  // Set to 1 by a NaN or an infinity.

  TENSORCTL_PORTABLE void operator()(int i) const {
    if (!(fabsf(in[i]) < INFINITY)) *found = 1;
  }
};

// Each comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Compare {
  int count;
  int outcomes;
  Block block;
  Strides strides[2];
  FloatArray first;
  FloatArray second;
  uint8_t* out;

  TENSORCTL_PORTABLE void operator()(int i) const {
    const float x = first[block.Locate(i, strides[0])];
    const float y = second[block.Locate(i, strides[1])];
    out[i] = (outcomes & (x < y ? kLess : x > y ? kGreater : x == y ? kEqual : kUnordered)) != 0;
  }
};

}  // namespace tensorctl::gpu
