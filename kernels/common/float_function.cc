#include "kernels/common/float_function.h"

#include <iterator>

namespace tensorctl {

std::string_view NameOf(FloatFunction function) {
  // clang-format off
  constexpr std::string_view kNames[] = {
      "identity", "neg", "abs", "sqrt", "rsqrt", "reciprocal", "floor", "ceil", "round", "sign", "relu", "relu6",
      "hard_swish", "softsign", "exp", "tanh", "sigmoid", "erf", "elu", "selu", "swish", "mish", "gelu_tanh", "gelu",
      "softplus", "erfc", "expm1", "log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh",
      "asinh", "acosh", "atanh", "add", "sub", "mul", "div", "maximum", "minimum", "squared_difference", "leaky",
      "floor_div", "div_no_nan", "mul_no_nan", "xdivy", "xlogy", "xlog1py", "pow", "atan2", "less", "less_equal",
      "equal", "not_equal", "select", "row_sum", "row_mean", "row_max"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(FloatFunction::kRowMax) + 1);
  return kNames[static_cast<size_t>(function)];
}

}  // namespace tensorctl
