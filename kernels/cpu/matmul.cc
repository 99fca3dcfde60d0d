#include "kernels/cpu/matmul.h"

#include "lib/base/dispatch.h"

namespace tensorctl::cpu {

void MatMul(DType dtype, const ProductShape& shape, const void* a, const void* b, void* out) {
  Dispatch<kNumbers>(dtype, [&]<class T>() {
    for (int64_t i = 0; i < shape.m; ++i) {
      for (int64_t j = 0; j < shape.n; ++j) {
        T sum{};
        for (int64_t p = 0; p < shape.k; ++p) {
          sum += static_cast<const T*>(a)[shape.transpose_a ? p * shape.m + i : i * shape.k + p] *
                 static_cast<const T*>(b)[shape.transpose_b ? j * shape.k + p : p * shape.n + j];
        }
        static_cast<T*>(out)[i * shape.n + j] = sum;
      }
    }
  });
}

}  // namespace tensorctl::cpu
