// The float32 elementwise functions that fused kernels can apply.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tensorctl {

// docs/passes.md has the error bounds of the SIMD versions.
enum class FloatFunction : uint8_t {
  kIdentity,
  kNeg,
  kAbs,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kFloor,
  kCeil,
  kRound,  // Ties go to the even neighbour.
  kSign,
  kRelu,
  kRelu6,
  kHardSwish,  // x * relu6(x + 3) / 6
  kSoftsign,
  kExp,
  kTanh,
  kSigmoid,
  kErf,
  kElu,
  kSelu,
  kSwish,     // x * sigmoid(x)
  kMish,      // x * tanh(softplus(x))
  kGeluTanh,  // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
  kGeluErf,   // x * (1 + erf(x / sqrt(2))) / 2
  kSoftplus,
  kErfc,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // Of two arguments.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kLeaky,  // x where it is positive, else x times the second argument.
  kFloorDiv,
  kDivNoNan,
  kMulNoNan,
  kXdivy,
  kXlogy,
  kXlog1py,
  kPow,
  kAtan2,
  // From here on, for the CPU alone. Comparisons give 1 or 0.
  kLess,
  kLessEqual,
  kEqual,
  kNotEqual,
  kSelect,  // The second argument where the first is not 0, else the third.
  // These give one value for each row.
  kRowSum,
  kRowMean,
  kRowMax,
};

std::string_view NameOf(FloatFunction function);

constexpr bool IsRowReduction(FloatFunction function) { return function >= FloatFunction::kRowSum; }
constexpr bool IsBinary(FloatFunction function) {
  return FloatFunction::kAdd <= function && function < FloatFunction::kSelect;
}
constexpr int ArityOf(FloatFunction function) {
  return function == FloatFunction::kSelect ? 3 : IsBinary(function) ? 2 : 1;
}

// Values are numbered: first the inputs, then each instruction's result. The last is the output.
struct FloatInstruction {
  FloatFunction function;
  int first = 0;
  int second = 0;
  int third = 0;

  constexpr int argument(int position) const { return position == 0 ? first : position == 1 ? second : third; }
};
using FloatProgram = std::vector<FloatInstruction>;

}  // namespace tensorctl
