// Kernels with a `team_size` have that many threads work on each item. All of a team make the same calls:
//
//   team.ForEach(count, visit)     shares out visit(0) to visit(count - 1)
//   team.Fold(how, count, term)    combines term(0) to term(count - 1), and gives every member the result
//
// A team is one thread, or a multiple of kWarp up to kLargestTeam. A kernel that also has `shared_bytes()` gets that
// much memory for each team, and more calls:
//
//   team.shared                    the memory, uninitialized
//   team.Phase(count, visit)       ForEach, and then all wait for each other. Only this may write to the memory
//   team.OnTensorCores(product)    a phase that computes a TileProduct, from operands rounded to TensorFloat-32
#pragma once

#include <type_traits>

#include "kernels/gpu/floats.h"

namespace tensorctl::gpu {

inline constexpr int kWarp = 32;
inline constexpr int kLargestTeam = 512;
inline constexpr int kMostSharedBytes = 99 << 10;  // What a block can have on every card that we support.

template <class Body>
concept HasTeams = requires(Body body) {
  body.team_size;
};
template <class Body>
concept SharesMemory = requires(Body body) {
  body.shared_bytes();
};

// A way to fold has a Neutral() value, and combines two. It must not matter which of them comes first.
struct Folding {
  enum Kind : uint8_t { kSum, kProduct, kMax, kMin };

  Kind kind;

  TENSORCTL_PORTABLE Floats<1> Neutral() const {
    return {kind == kSum ? 0 : kind == kProduct ? 1 : kind == kMax ? -INFINITY : INFINITY};
  }
  TENSORCTL_PORTABLE Floats<1> operator()(Floats<1> first, Floats<1> second) const {
    const float a = first.lane[0];
    const float b = second.lane[0];
    return {kind == kSum ? a + b : kind == kProduct ? a * b : kind == kMax ? Larger(a, b) : Smaller(a, b)};
  }
  template <int kWidth>
  TENSORCTL_PORTABLE Floats<1> Across(const Floats<kWidth>& values) const {
    Floats<1> result = {values.lane[0]};
    TENSORCTL_UNROLLED
    for (int j = 1; j < kWidth; ++j) result = (*this)(result, {values.lane[j]});
    return result;
  }
};

// One member's part of the work. By itself it is a team of one.
struct Member {
  unsigned rank = 0;  // Unsigned, so that a step past the last element cannot overflow.
  unsigned team_size = 1;

  template <class Visit>
  TENSORCTL_PORTABLE void ForEach(int count, const Visit& visit) const {
    for (unsigned k = rank; k < static_cast<unsigned>(count); k += team_size) visit(static_cast<int>(k));
  }
  template <class How, class Term>
  TENSORCTL_PORTABLE auto Fold(const How& how, int count, const Term& term) const {
    auto result = how.Neutral();
    ForEach(count, [&](int k) { result = how(result, term(k)); });
    return result;
  }
};

// Rows in shared memory. It starts at a multiple of 32 bytes, and the stride is a multiple of 4.
struct Tile {
  float* start;
  int stride;

  TENSORCTL_PORTABLE float* At(int row, int column) const { return start + row * stride + column; }
};

// out [rows, columns] = left [rows, depth] * transpose(right [columns, depth]). The extents are multiples of kStep.
struct TileProduct {
  static constexpr int kStep = 16;

  int rows;
  int columns;
  int depth;
  Tile left;
  Tile right;
  Tile out;
  bool accumulates;  // Adds to what `out` has.

  // In float32. A member takes 4 rows by 4 columns that lie apart, so that neighbours read from different banks.
  template <class Team>
  TENSORCTL_PORTABLE void Run(const Team& team) const {
    const int down = rows / 4;
    const int across = columns / 4;
    team.Phase(down * across, [&](int part) {
      const int row = part / across;
      const int column = part % across;
      float sums[4][4] = {};
      for (int k = 0; k < depth; k += 4) {
        Floats<4> b[4];
        TENSORCTL_UNROLLED
        for (int j = 0; j < 4; ++j) b[j] = Floats<4>::Load(right.At(column + j * across, k));
        TENSORCTL_UNROLLED
        for (int i = 0; i < 4; ++i) {
          const auto a = Floats<4>::Load(left.At(row + i * down, k));
          TENSORCTL_UNROLLED
          for (int n = 0; n < 16; ++n) sums[i][n % 4] += a.lane[n / 4] * b[n % 4].lane[n / 4];
        }
      }
      TENSORCTL_UNROLLED
      for (int n = 0; n < 16; ++n) {
        float* place = out.At(row + n / 4 * down, column + n % 4 * across);
        *place = accumulates ? *place + sums[n / 4][n % 4] : sums[n / 4][n % 4];
      }
    });
  }
};

}  // namespace tensorctl::gpu
