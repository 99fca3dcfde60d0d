// Kernels in which a team of `team_size` threads works on each item. All of a team make the same calls:
//
//   team.Fold(how, count, term)   combines term(0) to term(count - 1), and gives every member the result
//   team.ForEach(count, visit)    shares out visit(0) to visit(count - 1)
//
// A team is one thread, or a multiple of 32 up to kLargestTeam.
#pragma once

#include "kernels/gpu/portable.h"

namespace tensorctl::gpu {

inline constexpr int kLargestTeam = 1024;

enum class Folding : uint8_t { kSum, kProduct, kMax, kMin };

TENSORCTL_PORTABLE inline float NeutralOf(Folding how) {
  return how == Folding::kSum ? 0 : how == Folding::kProduct ? 1 : how == Folding::kMax ? -INFINITY : INFINITY;
}

TENSORCTL_PORTABLE inline float Combined(Folding how, float a, float b) {
  return how == Folding::kSum       ? a + b
         : how == Folding::kProduct ? a * b
         : how == Folding::kMax     ? Larger(a, b)
                                    : Smaller(a, b);
}

// One member's part of the work. By itself it is a team of one.
struct Member {
  unsigned rank = 0;  // Unsigned, so that a step past the last element cannot overflow.
  unsigned team_size = 1;

  template <class Visit>
  TENSORCTL_PORTABLE void ForEach(int count, const Visit& visit) const {
    for (unsigned k = rank; k < static_cast<unsigned>(count); k += team_size) visit(static_cast<int>(k));
  }
  template <class Term>
  TENSORCTL_PORTABLE float Fold(Folding how, int count, const Term& term) const {
    float result = NeutralOf(how);
    ForEach(count, [&](int k) { result = Combined(how, result, term(k)); });
    return result;
  }
};

// From [outer, length, inner] to [outer, inner].
struct Reduce {
  int count;
  int team_size;
  int length;
  Divisor inner;
  Folding how;
  float divisor;
  const float* in;
  float* out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int i, const Team& team) const {
    int outer = i;
    const int column = inner.Split(outer);
    const float* first = in + outer * length * inner.value() + column;
    const float result = team.Fold(how, length, [&](int k) { return first[k * inner.value()]; });
    team.ForEach(1, [&](int /*k*/) { out[i] = result / divisor; });
  }
};

struct Softmax {
  int count;
  int team_size;
  int length;
  bool logarithm;
  const float* in;
  float* out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int i, const Team& team) const {
    const float* x = in + i * length;
    const float largest = team.Fold(Folding::kMax, length, [&](int k) { return x[k]; });
    const float sum = team.Fold(Folding::kSum, length, [&](int k) { return expf(x[k] - largest); });
    team.ForEach(length, [&](int k) {
      out[i * length + k] = logarithm ? x[k] - largest - logf(sum) : expf(x[k] - largest) / sum;
    });
  }
};

// Standardizes each channel of [outer, count, inner]. With no `mean` and `variance` it measures them,
// which with a channel per row is layer norm.
struct Normalize {
  int count;
  int team_size;
  int length;  // outer * inner
  Divisor inner;
  float epsilon;
  const float* in;
  const float* scale;
  const float* offset;
  const float* mean;
  const float* variance;
  float* out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int channel, const Team& team) const {
    const auto place = [&](int k) {
      const int column = inner.Split(k);
      return (k * count + channel) * inner.value() + column;
    };
    const auto average = [&](const auto& term) {
      return team.Fold(Folding::kSum, length, term) / static_cast<float>(length);
    };
    const float center = mean != nullptr ? mean[channel] : average([&](int k) { return in[place(k)]; });
    const float spread = variance != nullptr ? variance[channel] : average([&](int k) {
      const float distance = in[place(k)] - center;
      return distance * distance;
    });
    const float factor = scale[channel] / sqrtf(spread + epsilon);
    team.ForEach(length, [&](int k) { out[place(k)] = (in[place(k)] - center) * factor + offset[channel]; });
  }
};

}  // namespace tensorctl::gpu
