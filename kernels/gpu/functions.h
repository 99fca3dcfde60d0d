// The float32 functions that GPU kernels apply to an element.
#pragma once

#include "kernels/common/float_function.h"
#include "kernels/gpu/floats.h"
#include "kernels/gpu/trigonometry.h"

namespace tensorctl::gpu {

// Out of line, so that it does not swell every kernel that has an epilogue.
TENSORCTL_PORTABLE __attribute__((noinline)) inline float EvaluateRare(FloatFunction function, float x, float y) {
  switch (function) {
    case FloatFunction::kFloor:
      return floorf(x);
    case FloatFunction::kCeil:
      return ceilf(x);
    case FloatFunction::kRound:
      return rintf(x);
    case FloatFunction::kSign:
      return x > 0 ? 1.0F : x < 0 ? -1.0F : x == 0 ? 0.0F : x;
    case FloatFunction::kSoftsign:
      return x / (fabsf(x) + 1);
    case FloatFunction::kSelu:
      return x < 0 ? 1.75809934F * expm1f(x) : 1.05070099F * x;
    case FloatFunction::kMish:
      return x * tanhf(Larger(x, 0) + log1pf(expf(-fabsf(x))));
    case FloatFunction::kSoftplus:
      return Larger(x, 0) + log1pf(expf(-fabsf(x)));
    case FloatFunction::kErfc:
      return erfcf(x);
    case FloatFunction::kExpm1:
      return expm1f(x);
    case FloatFunction::kLog:
      return logf(x);
    case FloatFunction::kLog1p:
      return log1pf(x);
    case FloatFunction::kSin:
      return Sine(x, 0);
    case FloatFunction::kCos:
      return Sine(x, 1);
    case FloatFunction::kTan:
      return Sine(x, 0) / Sine(x, 1);
    case FloatFunction::kAsin:
      return asinf(x);
    case FloatFunction::kAcos:
      return acosf(x);
    case FloatFunction::kAtan:
      return atanf(x);
    case FloatFunction::kSinh:
      return sinhf(x);
    case FloatFunction::kCosh:
      return coshf(x);
    case FloatFunction::kAsinh:
      return asinhf(x);
    case FloatFunction::kAcosh:
      return acoshf(x);
    case FloatFunction::kAtanh:
      return atanhf(x);
    case FloatFunction::kFloorDiv:
      return floorf(x / y);
    case FloatFunction::kDivNoNan:
      return y == 0 ? 0 : x / y;
    case FloatFunction::kMulNoNan:
      return y == 0 ? 0 : x * y;
    case FloatFunction::kXdivy:
      return x == 0 ? 0 : x / y;
    case FloatFunction::kXlogy:
      return x == 0 ? 0 : x * logf(y);
    case FloatFunction::kXlog1py:
      return x == 0 ? 0 : x * log1pf(y);
    case FloatFunction::kPow:
      return powf(x, y);
    case FloatFunction::kAtan2:
      return atan2f(x, y);
    default:
      return NAN;  // No pass gives the rest to a GPU.
  }
}

// The function is chosen once for all the lanes.
template <int kWidth>
TENSORCTL_PORTABLE Floats<kWidth> Evaluate(FloatFunction function, const Floats<kWidth>& first,
                                           const Floats<kWidth>& second) {
  const auto both = [&](const auto& apply) {
    return Floats<kWidth>::Of([&](int j) { return apply(first.lane[j], second.lane[j]); });
  };
  switch (function) {
    case FloatFunction::kIdentity:
      return first;
    case FloatFunction::kNeg:
      return first.Map([](float x) { return -x; });
    case FloatFunction::kAbs:
      return first.Map([](float x) { return fabsf(x); });
    case FloatFunction::kSqrt:
      return first.Map([](float x) { return sqrtf(x); });
    case FloatFunction::kRsqrt:
      return first.Map([](float x) { return 1 / sqrtf(x); });
    case FloatFunction::kReciprocal:
      return first.Map([](float x) { return 1 / x; });
    case FloatFunction::kExp:
      return first.Map([](float x) { return expf(x); });
    case FloatFunction::kTanh:
      return first.Map([](float x) { return tanhf(x); });
    case FloatFunction::kSigmoid:
      return first.Map([](float x) { return 1 / (1 + expf(-x)); });
    case FloatFunction::kErf:
      return first.Map([](float x) { return erff(x); });
    case FloatFunction::kRelu:
      return first.Map([](float x) { return Larger(x, 0); });
    case FloatFunction::kRelu6:
      return first.Map([](float x) { return Smaller(Larger(x, 0), 6); });
    case FloatFunction::kHardSwish:
      return first.Map([](float x) { return x * (Smaller(Larger(x + 3, 0), 6) * (1.0F / 6)); });
    case FloatFunction::kElu:
      return first.Map([](float x) { return x < 0 ? expm1f(x) : x; });
    case FloatFunction::kSwish:
      return first.Map([](float x) { return x / (1 + expf(-x)); });
    case FloatFunction::kGeluTanh:  // (1 + tanh(u)) / 2 is sigmoid(2u).
      return first.Map([](float x) { return x / (1 + expf(-x * (1.59576912F + 0.0713548163F * x * x))); });
    case FloatFunction::kGeluErf:
      return first.Map([](float x) { return x * (0.5F + 0.5F * erff(x * 0.707106781F)); });
    case FloatFunction::kAdd:
      return both([](float x, float y) { return x + y; });
    case FloatFunction::kSub:
      return both([](float x, float y) { return x - y; });
    case FloatFunction::kMul:
      return both([](float x, float y) { return x * y; });
    case FloatFunction::kDiv:
      return both([](float x, float y) { return x / y; });
    case FloatFunction::kMaximum:
      return both([](float x, float y) { return Larger(x, y); });
    case FloatFunction::kMinimum:
      return both([](float x, float y) { return Smaller(x, y); });
    case FloatFunction::kSquaredDifference:
      return both([](float x, float y) { return (x - y) * (x - y); });
    case FloatFunction::kLeaky:
      return both([](float x, float y) { return x > 0 ? x : x * y; });
    default:
      return both([function](float x, float y) { return EvaluateRare(function, x, y); });
  }
}

}  // namespace tensorctl::gpu
