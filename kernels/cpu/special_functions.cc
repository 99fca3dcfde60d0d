#include "kernels/cpu/special_functions.h"

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace tensorctl::cpu {
namespace {

using std::numbers::pi;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// 1 + 1!/x + 2!/x^2 + ... with `step` 1, or 1 + 1/x + 1*3/x^2 + ... with 2, up to the smallest term.
double AsymptoticSum(double x, int step) {
  double sum = 0;
  double term = 1;
  for (int n = 1; n < x && term > kEpsilon; n += step) {
    sum += term;
    term *= n / x;
  }
  return sum;
}

double Dawson(double x) {
  if (std::abs(x) > 6.5) return AsymptoticSum(2 * x * x, 2) / (2 * x);
  double sum = 0;
  double power = x;  // x^(2n+1) / n!
  for (int n = 0; std::abs(power) > kEpsilon * std::abs(sum); power *= x * x / ++n) sum += power / (2 * n + 1);
  return std::exp(-x * x) * sum;
}

double Expint(double x) {
  if (x == kInfinity) return x;
  if (x > 40) return std::exp(x) / x * AsymptoticSum(x, 1);
  double sum = 0;
  double power = x;  // x^n / n!
  for (int n = 1; power > kEpsilon * sum; power *= x / ++n) sum += power / n;
  return std::numbers::egamma + std::log(x) + sum;
}

// C(x) + i S(x).
std::complex<double> Fresnel(double x) {
  if (x < 0) return -Fresnel(-x);
  if (x > 1 / kEpsilon) return {0.5, 0.5};
  const std::complex<double> phase(0, pi / 2 * x * x);
  if (x < 2) {
    std::complex<double> sum = 0;
    std::complex<double> power = x;  // x phase^n / n!
    for (double n = 0; std::abs(power) > kEpsilon * x * x * x / 8; power *= phase / ++n) sum += power / (2 * n + 1);
    return sum;
  }
  // (1 + i) / 2 * erf(z), by the continued fraction for erfc, which at this depth is exact from x = 2 on.
  const std::complex<double> z = std::complex<double>(1, -1) * (std::sqrt(pi) / 2 * x);
  std::complex<double> fraction = z;
  for (int n = 150; n > 0; --n) fraction = z + n / 2.0 / fraction;
  return std::complex<double>(0.5, 0.5) * (1.0 - std::exp(phase) / (std::sqrt(pi) * fraction));
}

// The dilogarithm of 1 - x. Two identities bring that within [-1/2, 1/2], where its series is short.
double Spence(double x) {
  if (x == 0) return pi * pi / 6;
  if (x > 1.5) return -Spence(1 / x) - std::log(x) * std::log(x) / 2;
  if (x > 0 && x < 0.5) return pi * pi / 6 - std::log(x) * std::log1p(-x) - Spence(1 - x);
  double sum = 0;
  for (int n = 50; n > 0; --n) sum = (sum + 1.0 / (n * n)) * (1 - x);
  return x < 0 ? kNan : sum;
}

// Eigen would cast the order to a long, to see whether it is even. So large a one is.
bool IsPoleOfHugeOrder(double order, double x) { return order >= 0x1p62 && x <= 0 && x == std::floor(x); }

}  // namespace

double Evaluate(SpecialFunction function, double a, double b, double c) {
  namespace eigen = Eigen::numext;
  using enum SpecialFunction;
  if (std::isnan(a)) return a;
  // clang-format off
  switch (function) {
    case kLgamma: return eigen::lgamma(a);
    case kDigamma: return eigen::digamma(a);
    case kNdtri: return a < 0 || a > 1 ? kNan : eigen::ndtri(a);
    case kErfinv: return Evaluate(kNdtri, a / 2 + 0.5, 0, 0) / std::numbers::sqrt2;
    case kDawson: return Dawson(a);
    case kExpint: return Expint(a);
    case kFresnelCos: return Fresnel(a).real();
    case kFresnelSin: return Fresnel(a).imag();
    case kSpence: return Spence(a);
    case kBesselI0: return eigen::bessel_i0(a);
    case kBesselI0e: return eigen::bessel_i0e(a);
    case kBesselI1: return eigen::bessel_i1(a);
    case kBesselI1e: return eigen::bessel_i1e(a);
    case kBesselJ0: return eigen::bessel_j0(a);
    case kBesselJ1: return eigen::bessel_j1(a);
    case kBesselK0: return eigen::bessel_k0(a);
    case kBesselK0e: return eigen::bessel_k0e(a);
    case kBesselK1: return eigen::bessel_k1(a);
    case kBesselK1e: return eigen::bessel_k1e(a);
    case kBesselY0: return eigen::bessel_y0(a);
    case kBesselY1: return eigen::bessel_y1(a);
    case kIgamma: return eigen::igamma(a, b);
    case kIgammac: return eigen::igammac(a, b);
    case kPolygamma: return IsPoleOfHugeOrder(a, b) ? kInfinity : eigen::polygamma(a, b);
    case kZeta: return IsPoleOfHugeOrder(a, b) ? kInfinity : eigen::zeta(a, b);
    case kBetainc: return eigen::betainc(a, b, c);
  }
  // clang-format on
  return kNan;
}

}  // namespace tensorctl::cpu
