#include "lib/base/cast.h"

#include <limits>

#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl {
namespace {

// C++ leaves a float that does not fit undefined. x86 gives the lowest int32 or int64, which narrower types wrap.
template <class To, class From>
To TruncateToInteger(From value) {
  using Wide = std::conditional_t<sizeof(To) < 4 || std::is_same_v<To, int32_t>, int32_t, int64_t>;
  constexpr From kBound = -static_cast<From>(std::numeric_limits<Wide>::min());
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= kBound && value < 2 * kBound) return static_cast<To>(value);
  }
  return static_cast<To>(value >= -kBound && value < kBound ? static_cast<Wide>(value)
                                                            : std::numeric_limits<Wide>::min());
}

template <class To, class From>
To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From();
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return Convert<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return TruncateToInteger<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void ConvertRange(const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<To*>(to)[i] = Convert<To>(reinterpret_cast<const From*>(from)[i]);
  }
}

}  // namespace

void CastElements(const Tensor& from, Tensor& to) {
  if (from.dtype() == to.dtype()) return CopyElements(from, 0, to, 0, from.size());
  if (!kPlainTypes.contains(from.dtype()) || !kPlainTypes.contains(to.dtype())) {
    FailUnsupported("a cast from {} to {} is not supported", from.dtype(), to.dtype());
  }
  const auto convert = Dispatch<kPlainTypes>(from.dtype(), [&]<class From>() {
    return Dispatch<kPlainTypes>(to.dtype(), []<class To>() { return &ConvertRange<To, From>; });
  });
  const Tensor source = from.Aligned();
  ParallelFor(from.size(), 1, [&](int64_t begin, int64_t end) {
    convert(source.bytes() + begin * from.element_size(), to.mutable_bytes() + begin * to.element_size(), end - begin);
  });
}

Tensor Cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  CastElements(tensor, result);
  return result;
}

}  // namespace tensorctl
