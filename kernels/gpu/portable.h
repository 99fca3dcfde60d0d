// What the GPU kernels are written with. They compile for the device and for the host, where the
// emulator runs them, so they keep to plain structs. An array that is indexed at run time must be one of the kernel's
// arguments or in shared memory, since any other would be put in slow local memory.
//
// Every tensor has fewer than 2^31 elements, and starts at a multiple of kAlignment.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define TENSORCTL_PORTABLE __host__ __device__
#else
#define TENSORCTL_PORTABLE
#endif

#ifdef __CUDA_ARCH__
#define TENSORCTL_UNROLLED _Pragma("unroll")
#else
#define TENSORCTL_UNROLLED
#endif

namespace tensorctl::gpu {

inline constexpr size_t kAlignment = 256;  // What cuBLASLt assumes.
inline constexpr int kMostAxes = 8;

// Divides numbers below 2^31 with a multiplication, by Granlund and Montgomery's method. A GPU has no integer divider.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value) : value_(static_cast<uint32_t>(value)) {
    while ((int64_t{1} << shift_) < value) ++shift_;
    magic_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1);
  }

  TENSORCTL_PORTABLE int value() const { return static_cast<int>(value_); }
  TENSORCTL_PORTABLE int Quotient(int number) const {
    const auto n = static_cast<uint32_t>(number);
    return static_cast<int>((static_cast<uint32_t>(uint64_t{n} * magic_ >> 32) + n) >> shift_);
  }
  // Returns the remainder, and leaves the quotient in `number`.
  TENSORCTL_PORTABLE int Split(int& number) const {
    const int quotient = Quotient(number);
    const int remainder = number - quotient * value();
    number = quotient;
    return remainder;
  }

 private:
  uint32_t value_ = 1;
  uint32_t magic_ = 1;
  uint32_t shift_ = 0;
};

// Where the elements of a block lie in one tensor. The innermost axis comes first.
struct Strides {
  int offset = 0;
  int along[kMostAxes] = {};
};

// The extents of that block.
struct Block {
  int rank = 0;
  Divisor extents[kMostAxes];

  TENSORCTL_PORTABLE int Locate(int index, const Strides& strides) const {
    int offset = strides.offset;
    for (int axis = 0; axis + 1 < rank; ++axis) offset += extents[axis].Split(index) * strides.along[axis];
    return offset + index * strides.along[rank - 1];
  }
};

// A card faults on a misaligned access, where a processor might not.
template <class T>
TENSORCTL_PORTABLE T& Aligned(const void* address) {
#ifndef __CUDA_ARCH__
  if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0) __builtin_trap();
#endif
  return *static_cast<T*>(const_cast<void*>(address));
}

// Unlike fmaxf and fminf, these keep a NaN.
TENSORCTL_PORTABLE inline float Larger(float a, float b) { return a < b || std::isnan(b) ? b : a; }
TENSORCTL_PORTABLE inline float Smaller(float a, float b) { return b < a || std::isnan(b) ? b : a; }

}  // namespace tensorctl::gpu
