#include "kernels/cpu/combine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "lib/base/cast.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

template <class T>
bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

// Two selections, not one on `||`, so that the compiler vectorizes them.
struct Least {
  template <class T>
  T operator()(T a, T b) const {
    const T least = b < a ? b : a;
    return IsNan(b) ? b : least;
  }
};

struct Greatest {
  template <class T>
  T operator()(T a, T b) const {
    const T greatest = b > a ? b : a;
    return IsNan(b) ? b : greatest;
  }
};

struct Divides {
  template <class T>
  T operator()(T a, T b) const {
    return Quotient(a, b);
  }
};

// Sums, differences and products have the same bits whatever the sign, and a bool is a byte.
DType WithoutSign(DType dtype) {
  if (!kSignedInts.contains(StorageType(dtype))) return dtype;
  const size_t size = SizeOf(dtype);
  return size == 1 ? DType::kUInt8 : size == 2 ? DType::kUInt16 : size == 4 ? DType::kUInt32 : DType::kUInt64;
}

// Independent lanes let the loop be vectorized, and halving a long row keeps a sum's rounding error small.
template <class Function, class T>
T ReduceRow(const T* row, int64_t length) {
  constexpr int kLanes = 16;
  constexpr int64_t kLongestPass = 4096;
  const Function combine;
  if (length > kLongestPass) {
    return combine(ReduceRow<Function>(row, length / 2), ReduceRow<Function>(row + length / 2, length - length / 2));
  }
  T result = row[0];
  int64_t i = 1;
  if (length >= kLanes) {
    T lanes[kLanes];
    std::copy_n(row, kLanes, lanes);
    for (i = kLanes; i + kLanes <= length; i += kLanes) {
#pragma GCC unroll 4
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = combine(lanes[lane], row[i + lane]);
    }
    for (int lane = 0; lane < 4; ++lane) {
      lanes[lane] = combine(combine(lanes[lane], lanes[lane + 4]), combine(lanes[lane + 8], lanes[lane + 12]));
    }
    result = combine(combine(lanes[0], lanes[1]), combine(lanes[2], lanes[3]));
  }
  for (; i < length; ++i) result = combine(result, row[i]);
  return result;
}

template <class Function, class T>
void WriteReducedRow(const void* row, int64_t length, void* out) {
  *static_cast<T*>(out) = ReduceRow<Function>(static_cast<const T*>(row), length);
}

constexpr int64_t kStripBytes = 2048;

// Combines `rows` rows of `count` elements, `stride` bytes apart. Many rows are halved, as above.
void ReduceStrip(ElementLoop loop, const std::byte* input, int64_t rows, int64_t stride, int64_t count, int64_t width,
                 std::byte* out) {
  constexpr int64_t kMostRows = 256;
  alignas(64) std::byte partial[kStripBytes];
  const int64_t bytes = count * width;
  if (rows > kMostRows) {
    // Short rows that adjoin are taken several at a time, as one long row.
    const int64_t group = stride == bytes ? std::min(kStripBytes / bytes, int64_t{32}) : 1;
    if (group > 1) {
      ReduceStrip(loop, input, rows / group, stride * group, count * group, width, partial);
      ReduceStrip(loop, partial, group, stride, count, width, out);
      for (int64_t row = rows / group * group; row < rows; ++row) loop(count, out, out, input + row * stride, nullptr);
      return;
    }
    ReduceStrip(loop, input, rows / 2, stride, count, width, out);
    ReduceStrip(loop, input + rows / 2 * stride, rows - rows / 2, stride, count, width, partial);
    return loop(count, out, out, partial, nullptr);
  }
  std::memcpy(out, input, bytes);
  for (int64_t row = 1; row < rows; ++row) loop(count, out, out, input + row * stride, nullptr);
}

}  // namespace

ElementLoop CombineLoop(Combine how, DType dtype) {
  if (dtype == DType::kBool) return CombineLoop(how == Combine::kAdd ? Combine::kMax : how, DType::kUInt8);
  constexpr DTypeSet kSignless = kUnsignedInts | kFloats | kHalves | kComplexes;
  switch (how) {
    case Combine::kAdd:
      return ElementLoopOf<std::plus<>, kSignless | kStrings, 2>(WithoutSign(dtype));
    case Combine::kSubtract:
      return ElementLoopOf<std::minus<>, kSignless, 2>(WithoutSign(dtype));
    case Combine::kMultiply:
      return ElementLoopOf<std::multiplies<>, kSignless, 2>(WithoutSign(dtype));
    case Combine::kDivide:
      return ElementLoopOf<Divides, kNumbers | kHalves, 2>(dtype);
    case Combine::kMin:
      return ElementLoopOf<Least, kReals | kHalves, 2>(dtype);
    default:
      return ElementLoopOf<Greatest, kReals | kHalves, 2>(dtype);
  }
}

RowLoop RowLoopOf(Combine how, DType dtype) {
  constexpr DTypeSet kCommon = kFloats | kIndexTypes | DTypeSet{DType::kUInt8};
  if (dtype == DType::kBool) return RowLoopOf(how == Combine::kAdd ? Combine::kMax : how, DType::kUInt8);
  if (!kCommon.contains(dtype)) return nullptr;
  return Dispatch<kCommon>(dtype, [&]<class T>() -> RowLoop {
    if (how == Combine::kAdd) return &WriteReducedRow<std::plus<T>, T>;
    if (how == Combine::kMultiply) return &WriteReducedRow<std::multiplies<T>, T>;
    return how == Combine::kMin   ? &WriteReducedRow<Least, T>
           : how == Combine::kMax ? &WriteReducedRow<Greatest, T>
                                  : nullptr;
  });
}

Tensor IdentityOf(Combine how, DType dtype) {
  if (how == Combine::kAdd || how == Combine::kSubtract) return Tensor::Zeros(dtype, {});
  if (how == Combine::kMultiply || how == Combine::kDivide) return Cast(Tensor::Scalar(1), dtype);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if ((kFloats | kHalves).contains(dtype))
    return Cast(Tensor::Scalar(how == Combine::kMin ? kInfinity : -kInfinity), dtype);
  Tensor identity(dtype, {});
  Dispatch<kInts | kBools>(StorageType(dtype), [&]<class T>() {
    *identity.mutable_data<T>() = how == Combine::kMin ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
  });
  return identity;
}

void ReduceMiddleAxis(Combine how, const Tensor& input, int64_t outer, int64_t length, int64_t inner, Tensor& out) {
  const auto width = static_cast<int64_t>(input.element_size());
  if (const RowLoop reduce = inner == 1 ? RowLoopOf(how, input.dtype()) : nullptr) {
    return ParallelFor(outer, 10 + static_cast<double>(length) / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        reduce(input.bytes() + row * length * width, length, out.mutable_bytes() + row * width);
    });
  }
  const ElementLoop loop = CombineLoop(how, input.dtype());
  const int64_t strip = std::min(inner, kStripBytes / width);
  const int64_t strips = CeilDiv(inner, strip);
  ParallelFor(outer * strips, static_cast<double>(length) * (8 + static_cast<double>(strip) / 2),
              [&](int64_t begin, int64_t end) {
                for (int64_t task = begin; task < end; ++task) {
                  const int64_t block = task / strips;
                  const int64_t column = task % strips * strip;
                  ReduceStrip(loop, input.bytes() + (block * length * inner + column) * width, length, inner * width,
                              std::min(strip, inner - column), width,
                              out.mutable_bytes() + (block * inner + column) * width);
                }
              });
}

}  // namespace tensorctl::cpu
