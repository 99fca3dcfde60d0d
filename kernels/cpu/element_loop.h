// The innermost loop of every elementwise op. It is all that is compiled per op and dtype.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "lib/base/dispatch.h"

namespace tensorctl::cpu {

// out[i] = f(a[i], b[i], c[i]) for i below `count`, using as many operands as f has. `out` may be `a`.
using ElementLoop = void (*)(int64_t count, void* out, const void* a, const void* b, const void* c);

template <class T>
decltype(auto) LoadWide(const void* elements, int64_t i) {
  if constexpr (kIsHalf<T>) {
    return static_cast<float>(static_cast<const T*>(elements)[i]);
  } else {
    return static_cast<const T*>(elements)[i];
  }
}

template <class Function, class T, int kOperands>
void RunElementLoop(int64_t count, void* out, const void* a, [[maybe_unused]] const void* b,
                    [[maybe_unused]] const void* c) {
  const auto apply = [&](int64_t i) {
    if constexpr (kOperands == 1) {
      return Function()(LoadWide<T>(a, i));
    } else if constexpr (kOperands == 2) {
      return Function()(LoadWide<T>(a, i), LoadWide<T>(b, i));
    } else {
      return Function()(LoadWide<T>(a, i), LoadWide<T>(b, i), LoadWide<T>(c, i));
    }
  };
  // Undoes the promotion of narrow integers to int, and of halves to float.
  using Result = decltype(apply(0));
  using Out =
      std::conditional_t<std::is_same_v<Result, int> || (kIsHalf<T> && std::is_same_v<Result, float>), T, Result>;
  for (int64_t i = 0; i < count; ++i) static_cast<Out*>(out)[i] = static_cast<Out>(apply(i));
}

// `Function` has no state. A quantized dtype counts as its plain integer.
template <class Function, DTypeSet kSet, int kOperands>
ElementLoop ElementLoopOf(DType dtype) {
  return Dispatch<kSet>(StorageType(dtype),
                        []<class T>() -> ElementLoop { return &RunElementLoop<Function, T, kOperands>; });
}

}  // namespace tensorctl::cpu
