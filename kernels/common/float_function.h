// The float32 elementwise functions that fused kernels can apply.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tensorctl {

enum class FloatFunction : uint8_t {
  kIdentity,
  kNeg,
  kAbs,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kExp,
  kTanh,
  kSigmoid,
  kErf,
  kRelu,
  kRelu6,
  kElu,
  kSwish,     // x * sigmoid(x)
  kGeluTanh,  // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
  kGeluErf,   // x * (1 + erf(x / sqrt(2))) / 2
  // Of two arguments.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kLeaky,  // x where it is positive, else x times the second argument.
};

std::string_view NameOf(FloatFunction function);

constexpr bool IsBinary(FloatFunction function) { return function >= FloatFunction::kAdd; }

// Values are numbered: first the inputs, then each instruction's result. The last is the output.
struct FloatInstruction {
  FloatFunction function;
  int first = 0;
  int second = 0;
};
using FloatProgram = std::vector<FloatInstruction>;

}  // namespace tensorctl
