// Kernels that move elements of any dtype, a unit of 1 to 16 bytes per call, and the cast.
#pragma once

#include "kernels/gpu/teams.h"

namespace tensorctl::gpu {

struct alignas(16) WidestUnit {
  uint64_t halves[2];
};

template <class Unit>
TENSORCTL_PORTABLE void MoveAs(const void* from, int source, void* to, int target) {
  Aligned<Unit>(static_cast<Unit*>(to) + target) =
      from != nullptr ? Aligned<Unit>(static_cast<const Unit*>(from) + source) : Unit{};
}

// With no `from` it writes zeros.
TENSORCTL_PORTABLE inline void MoveUnit(int bytes, const void* from, int source, void* to, int target) {
  if (bytes == 16) return MoveAs<WidestUnit>(from, source, to, target);
  if (bytes == 8) return MoveAs<uint64_t>(from, source, to, target);
  if (bytes == 4) return MoveAs<uint32_t>(from, source, to, target);
  if (bytes == 2) return MoveAs<uint16_t>(from, source, to, target);
  MoveAs<uint8_t>(from, source, to, target);
}

struct Copy {
  int count;
  int unit;
  Block block;
  Strides source;
  Strides target;
  const void* from;
  void* to;

  TENSORCTL_PORTABLE void operator()(int i) const {
    MoveUnit(unit, from, block.Locate(i, source), to, block.Locate(i, target));
  }
};

// A copy whose source runs along one axis and whose target along another. A team takes a square of those two through
// shared memory, so that both its reads and its writes are of neighbours. `block` counts squares: across, down, others.
struct Transpose {
  static constexpr int kSide = 32;
  static constexpr int team_size = 256;

  int count;
  int unit;
  int rows;  // The source runs along a row, and the target down a column.
  int columns;
  int source_row_stride;
  int target_column_stride;
  Block block;
  Strides source;
  Strides target;
  const void* from;
  void* to;

  // The spare column spreads each of the others over the banks.
  TENSORCTL_PORTABLE int shared_bytes() const { return kSide * (kSide + 1) * unit; }

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int i, const Team& team) const {
    const int first_source = block.Locate(i, source);
    const int first_target = block.Locate(i, target);
    const int width = columns - block.extents[0].Split(i) * kSide;
    const int height = rows - block.extents[1].Split(i) * kSide;
    team.Phase(kSide * kSide, [&](int k) {
      const int row = k / kSide;
      const int column = k % kSide;
      if (row < height && column < width)
        MoveUnit(unit, from, first_source + row * source_row_stride + column, team.shared, row * (kSide + 1) + column);
    });
    team.ForEach(kSide * kSide, [&](int k) {
      const int row = k % kSide;
      const int column = k / kSide;
      if (row < height && column < width)
        MoveUnit(unit, team.shared, row * (kSide + 1) + column, to, first_target + column * target_column_stride + row);
    });
  }
};

// `from` is [batch, outer, limit, inner], `indices` is [batch, picks], and `to` is [batch, outer, picks, inner].
struct Gather {
  int count;
  int unit;
  Divisor outer;
  Divisor picks;
  Divisor inner;
  int limit;
  bool has_long_indices;
  const void* from;
  const void* indices;
  void* to;
  int* fault;  // Set to 1 by an index that is out of range, whose slice becomes zeros.

  TENSORCTL_PORTABLE void operator()(int i) const {
    int rest = i;
    const int column = inner.Split(rest);
    const int pick = picks.Split(rest);
    const int place = outer.Quotient(rest) * picks.value() + pick;
    const int64_t index =
        has_long_indices ? static_cast<const int64_t*>(indices)[place] : static_cast<const int32_t*>(indices)[place];
    if (index < 0 || index >= limit) {
      *fault = 1;
      return MoveUnit(unit, nullptr, 0, to, i);
    }
    MoveUnit(unit, from, (rest * limit + static_cast<int>(index)) * inner.value() + column, to, i);
  }
};

enum class Number : uint8_t { kBool, kUInt8, kInt8, kUInt16, kInt16, kInt32, kInt64, kFloat32, kFloat64, kHalf };

// kHalf is a float32 that is stored as float16. A float that does not fit becomes the lowest int32 or int64, which
// narrower types wrap, as on the CPU.
struct Convert {
  int count;
  Number source;
  Number target;
  const void* from;
  void* to;

  TENSORCTL_PORTABLE void operator()(int i) const {
    switch (source) {
      case Number::kBool:
      case Number::kUInt8:
        return Write<int64_t>(i, static_cast<const uint8_t*>(from)[i]);
      case Number::kInt8:
        return Write<int64_t>(i, static_cast<const int8_t*>(from)[i]);
      case Number::kUInt16:
        return Write<int64_t>(i, static_cast<const uint16_t*>(from)[i]);
      case Number::kInt16:
        return Write<int64_t>(i, static_cast<const int16_t*>(from)[i]);
      case Number::kInt32:
        return Write<int64_t>(i, static_cast<const int32_t*>(from)[i]);
      case Number::kInt64:
        return Write(i, static_cast<const int64_t*>(from)[i]);
      case Number::kFloat32:
        return Write(i, static_cast<const float*>(from)[i]);
      case Number::kFloat64:
        return Write(i, static_cast<const double*>(from)[i]);
      case Number::kHalf:
        return Write(i, FromHalf(static_cast<const uint16_t*>(from)[i]));
    }
  }

  TENSORCTL_PORTABLE int64_t Whole(int64_t value) const { return value; }
  template <class Real>
  TENSORCTL_PORTABLE int64_t Whole(Real value) const {
    const int64_t lowest = target == Number::kInt64 ? INT64_MIN : INT32_MIN;
    return value >= static_cast<Real>(lowest) && value < -static_cast<Real>(lowest) ? static_cast<int64_t>(value)
                                                                                    : lowest;
  }

  template <class T>
  TENSORCTL_PORTABLE void Write(int i, T value) const {
    if (target == Number::kFloat32) {
      static_cast<float*>(to)[i] = static_cast<float>(value);
    } else if (target == Number::kHalf) {
      static_cast<uint16_t*>(to)[i] = ToHalf(static_cast<float>(value));
    } else if (target == Number::kFloat64) {
      static_cast<double*>(to)[i] = static_cast<double>(value);
    } else if (target == Number::kInt64) {
      static_cast<int64_t*>(to)[i] = Whole(value);
    } else if (target == Number::kInt32) {
      static_cast<uint32_t*>(to)[i] = static_cast<uint32_t>(Whole(value));
    } else if (target == Number::kInt16 || target == Number::kUInt16) {
      static_cast<uint16_t*>(to)[i] = static_cast<uint16_t>(Whole(value));
    } else {
      static_cast<uint8_t*>(to)[i] = static_cast<uint8_t>(target == Number::kBool ? value != 0 : Whole(value));
    }
  }
};

// Takes units from `first` where `condition` holds, and else from `second`. All three broadcast.
struct Select {
  int count;
  int unit;
  Block block;
  Strides strides[3];
  const uint8_t* condition;
  const void* first;
  const void* second;
  void* to;

  TENSORCTL_PORTABLE void operator()(int i) const {
    const bool holds = condition[block.Locate(i, strides[0])] != 0;
    MoveUnit(unit, holds ? first : second, block.Locate(i, strides[holds ? 1 : 2]), to, i);
  }
};

}  // namespace tensorctl::gpu
