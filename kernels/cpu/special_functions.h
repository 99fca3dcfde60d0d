// Special functions in double precision. Outside its domain, each gives NaN.
#pragma once

namespace tensorctl::cpu {

enum class SpecialFunction {
  // Of one argument.
  kLgamma,
  kDigamma,
  kNdtri,
  kErfinv,
  kDawson,
  kExpint,
  kFresnelCos,
  kFresnelSin,
  kSpence,
  kBesselI0,
  kBesselI0e,
  kBesselI1,
  kBesselI1e,
  kBesselJ0,
  kBesselJ1,
  kBesselK0,
  kBesselK0e,
  kBesselK1,
  kBesselK1e,
  kBesselY0,
  kBesselY1,
  // Of two.
  kIgamma,
  kIgammac,
  kPolygamma,
  kZeta,
  // Of three.
  kBetainc,
};

// Arguments past those that the function has are ignored.
double Evaluate(SpecialFunction function, double a, double b, double c);

}  // namespace tensorctl::cpu
