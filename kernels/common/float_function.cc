#include "kernels/common/float_function.h"

#include <iterator>

namespace tensorctl {

std::string_view NameOf(FloatFunction function) {
  constexpr std::string_view kNames[] = {"identity",
                                         "neg",
                                         "abs",
                                         "sqrt",
                                         "rsqrt",
                                         "reciprocal",
                                         "exp",
                                         "tanh",
                                         "sigmoid",
                                         "erf",
                                         "relu",
                                         "relu6",
                                         "elu",
                                         "swish",
                                         "gelu_tanh",
                                         "gelu",
                                         "add",
                                         "sub",
                                         "mul",
                                         "div",
                                         "maximum",
                                         "minimum",
                                         "squared_difference",
                                         "leaky"};
  static_assert(std::size(kNames) == static_cast<size_t>(FloatFunction::kLeaky) + 1);
  return kNames[static_cast<size_t>(function)];
}

}  // namespace tensorctl
