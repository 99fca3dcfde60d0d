// The SIMD functions against the C library in double precision. docs/passes.md states the bounds that are tested here.
#include "kernels/cpu/simd/functions.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

#include "kernels/cpu/simd/special.h"
#include "tests/kernels/on_each_target.h"

namespace tensorctl::cpu {
namespace {

using enum FloatFunction;
using Reference = double (*)(double, double);

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kLeastResult = 1e-36;  // One that is smaller may become zero.

struct Bound {
  FloatFunction function;
  double ulps;
  Reference reference;
  double absolute = kLeastResult;  // Allowed beside them.
};

// Every so many of all the normal floats, a dense grid where activations work, and the special values.
std::vector<float> Arguments(uint32_t spacing) {
  std::vector<float> all = {0, 0.5F, 1, 2, 3, 88.7F, 89, 89.4F, kInfinity, std::nanf("")};
  for (uint32_t bits = 0x00800000; bits < 0x7F800000; bits += spacing) all.push_back(std::bit_cast<float>(bits));
  for (uint32_t bits = 0x3C000000; bits < 0x43000000; bits += spacing / 16) all.push_back(std::bit_cast<float>(bits));
  for (size_t i = 0, count = all.size(); i < count; ++i) all.push_back(-all[i]);
  return all;
}

void ExpectWithin(const Bound& bound, const std::vector<float>& xs, const std::vector<float>& ys) {
  std::vector<float> got(xs.size());
  Apply(bound.function, {{{xs.data()}, {ys.data()}}, got.data(), 0, 1, std::ssize(xs)});
  double worst = 0;
  size_t place = 0;
  for (size_t i = 0; i < xs.size(); ++i) {
    const double want = bound.reference(xs[i], ys[i]);
    if (got[i] == static_cast<float>(want) || (std::isnan(want) && std::isnan(got[i]))) continue;
    const double excess = std::abs(got[i] - want) - bound.absolute;
    const double ulps = excess <= 0 ? 0 : excess / std::ldexp(1.0, std::max(std::ilogb(want), -126) - 23);
    if (ulps <= worst) continue;
    worst = std::isnan(ulps) ? kInfinity : ulps;
    place = i;
  }
  EXPECT_LE(worst, bound.ulps) << NameOf(bound.function) << " of " << xs[place] << ", " << ys[place] << " is "
                               << got[place] << ", not " << bound.reference(xs[place], ys[place]);
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

#define FORMULA(value) []([[maybe_unused]] double x, [[maybe_unused]] double y) -> double { return value; }

using SimdFunctions = OnEachTarget;

TEST_P(SimdFunctions, ThoseOfOneArgumentKeepTheirBounds) {
  const Bound bounds[] = {
      {kNeg, 0, FORMULA(-x)},
      {kAbs, 0, FORMULA(std::abs(x))},
      {kSqrt, 0, FORMULA(std::sqrt(x))},
      {kReciprocal, 0, FORMULA(1 / x)},
      {kFloor, 0, FORMULA(std::floor(x))},
      {kCeil, 0, FORMULA(std::ceil(x))},
      {kRound, 0, FORMULA(std::nearbyint(x))},
      {kSign, 0,
       FORMULA(x > 0   ? 1
               : x < 0 ? -1
                       : x)},
      {kRelu, 0, FORMULA(std::max(x, 0.0))},
      {kRelu6, 0, FORMULA(std::clamp(x, 0.0, 6.0))},
      {kRsqrt, 4, FORMULA(1 / std::sqrt(x))},
      {kHardSwish, 4, FORMULA(x * std::clamp(x + 3, 0.0, 6.0) / 6)},
      {kSoftsign, 4, FORMULA(x / (std::abs(x) + 1))},
      {kExp, 4, FORMULA(std::exp(x))},
      {kExpm1, 4, FORMULA(std::expm1(x))},
      {kLog, 4, FORMULA(std::log(x))},
      {kLog1p, 4, FORMULA(std::log1p(x))},
      {kTanh, 4, FORMULA(std::tanh(x))},
      {kSigmoid, 4, FORMULA(Sigmoid(x))},
      {kSoftplus, 4, FORMULA(Softplus(x))},
      {kElu, 4, FORMULA(x < 0 ? std::expm1(x) : x)},
      {kSelu, 4, FORMULA(1.0507009873554805 * (x < 0 ? 1.6732632423543772 * std::expm1(x) : x))},
      {kErf, 4, FORMULA(std::erf(x))},
      {kErfc, 10, FORMULA(std::erfc(x))},
      {kSin, 4, FORMULA(std::sin(x))},
      {kCos, 4, FORMULA(std::cos(x))},
      {kTan, 4, FORMULA(std::tan(x))},
      {kAsin, 4, FORMULA(std::asin(x))},
      {kAcos, 4, FORMULA(std::acos(x))},
      {kAtan, 4, FORMULA(std::atan(x))},
      {kSinh, 4, FORMULA(std::sinh(x))},
      {kCosh, 4, FORMULA(std::cosh(x))},
      {kAsinh, 4, FORMULA(std::asinh(x))},
      {kAcosh, 4, FORMULA(std::acosh(x))},
      {kAtanh, 4, FORMULA(std::atanh(x))},
      // These trade the digits of their vanishing tails for speed.
      {kSwish, 4, FORMULA(x * Sigmoid(x)), 1e-7},
      {kMish, 4, FORMULA(x * std::tanh(Softplus(x))), 1e-7},
      {kGeluTanh, 4, FORMULA(x * Sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x))), 1e-7},
      {kGeluErf, 4, FORMULA(x * std::erfc(-x / std::numbers::sqrt2) / 2), 1e-7},
  };
  const std::vector<float> xs = Arguments(200003);
  for (const Bound& bound : bounds) ExpectWithin(bound, xs, xs);
}

TEST_P(SimdFunctions, ThoseOfTwoKeepTheirBounds) {
  const Bound bounds[] = {
      {kAdd, 0, FORMULA(x + y)},
      {kSub, 0, FORMULA(x - y)},
      {kMul, 0, FORMULA(x * y)},
      {kDiv, 0, FORMULA(x / y)},
      {kMaximum, 0, FORMULA(std::isnan(y) ? y : std::max(x, y))},
      {kMinimum, 0, FORMULA(std::isnan(y) ? y : std::min(x, y))},
      {kLeaky, 0, FORMULA(x > 0 ? x : x * y)},
      {kFloorDiv, 0, FORMULA(std::floor(static_cast<float>(x / y)))},
      {kDivNoNan, 0, FORMULA(y == 0 ? 0 : x / y)},
      {kMulNoNan, 0, FORMULA(y == 0 ? 0 : x * y)},
      {kXdivy, 0, FORMULA(x == 0 ? 0 : x / y)},
      {kLess, 0, FORMULA(x < y)},
      {kLessEqual, 0, FORMULA(x <= y)},
      {kEqual, 0, FORMULA(x == y)},
      {kNotEqual, 0, FORMULA(x != y)},
      {kSquaredDifference, 4, FORMULA((x - y) * (x - y))},
      {kXlogy, 4, FORMULA(x == 0 ? 0 : x * std::log(y))},
      {kXlog1py, 4, FORMULA(x == 0 ? 0 : x * std::log1p(y))},
      {kPow, 4, FORMULA(std::pow(x, y))},
      {kAtan2, 4, FORMULA(std::atan2(x, y))},
  };
  const std::vector<float> values = Arguments(30000001);
  std::vector<float> xs;
  std::vector<float> ys;
  for (const float x : values) {
    xs.insert(xs.end(), values.size(), x);
    ys.insert(ys.end(), values.begin(), values.end());
  }
  for (const Bound& bound : bounds) ExpectWithin(bound, xs, ys);
}

TEST_P(SimdFunctions, SpecialOnesAreAccurateWhereTheyAnswer) {
  using enum SpecialFunction;
  const std::vector<float> xs = Arguments(400009);
  for (const SpecialFunction function : {kErfinv, kNdtri, kDigamma, kBesselI0, kBesselI0e, kBesselI1, kBesselI1e}) {
    std::vector<float> got(xs.size());
    EvaluateWhereAccurate(function, xs.data(), got.data(), std::ssize(xs));
    size_t answers = 0;
    for (size_t i = 0; i < xs.size(); ++i) {
      // The reference takes erfinv from ndtri((1 + x) / 2), in which a tiny x is lost.
      if (std::isnan(got[i]) || (function == kErfinv && std::abs(xs[i]) < 1e-8F)) continue;
      ++answers;
      const double want = Evaluate(function, xs[i], 0, 0);
      if (got[i] == static_cast<float>(want)) continue;
      ASSERT_NEAR(got[i], want, 1e-6 * std::abs(want) + kLeastResult) << static_cast<int>(function) << " of " << xs[i];
    }
    EXPECT_GT(answers, xs.size() / 20);
  }
}

TEST_P(SimdFunctions, MagnitudesNeitherOverflowNorVanish) {
  const std::vector<float> values = Arguments(90000001);
  std::vector<float> pairs = {3, 4};
  for (const float real : values) {
    for (const float imag : values) pairs.insert(pairs.end(), {real, imag});
  }
  std::vector<float> got(pairs.size() / 2);
  Magnitudes(pairs.data(), got.data(), std::ssize(got));
  for (size_t i = 0; i < got.size(); ++i) {
    const float want = std::hypot(pairs[2 * i], pairs[2 * i + 1]);
    ASSERT_TRUE(std::isnan(want) ? std::isnan(got[i]) : got[i] == want || std::abs(got[i] - want) < 2e-7F * want)
        << pairs[2 * i] << ", " << pairs[2 * i + 1];
  }
}

TENSORCTL_TEST_ON_EACH_TARGET(SimdFunctions);

}  // namespace
}  // namespace tensorctl::cpu
