// Special functions. They are computed in double precision, but for the commoner ones in float32.
#include <cmath>

#include "kernels/cpu/simd/special.h"
#include "kernels/cpu/special_functions.h"
#include "kernels/cpu/strided_copy.h"
#include "lib/base/cast.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

using enum cpu::SpecialFunction;

Kernel UnaryFloatKernel(cpu::SpecialFunction function) {
  return [function](RunContext& r) {
    const auto* in = r.input(0).data<float>();
    auto* out = r.output(0).mutable_data<float>();
    ParallelFor(r.input(0).size(), 30, [&](int64_t begin, int64_t end) {
      cpu::EvaluateWhereAccurate(function, in + begin, out + begin, end - begin);
      for (int64_t i = begin; i < end; ++i) {
        if (std::isnan(out[i])) out[i] = static_cast<float>(cpu::Evaluate(function, in[i], 0, 0));
        // TensorFlow multiplies by exp(|x|), which overflows a little before the result would.
        if ((function == kBesselI0 || function == kBesselI1) && std::isinf(std::exp(std::abs(in[i]))))
          out[i] = std::copysign(HUGE_VALF, function == kBesselI1 ? in[i] : 1);
      }
    });
  };
}

Kernel SpecialCpu(const PrepareContext& c) {
  if (c.num_inputs() == 1 && c.dtype(0) == DType::kFloat32)
    return UnaryFloatKernel(static_cast<cpu::SpecialFunction>(c.op().variant));
  return [function = static_cast<cpu::SpecialFunction>(c.op().variant)](RunContext& r) {
    Tensor results(DType::kFloat64, r.output(0).shape());
    Tensor arguments[3];
    for (int i = 0; i < 3; ++i)
      arguments[i] =
          i < r.num_inputs() ? cpu::Broadcast(Cast(r.input(i), DType::kFloat64), results.shape()) : arguments[0];
    ParallelFor(results.size(), 100, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        results.mutable_data<double>()[i] = cpu::Evaluate(
            function, arguments[0].data<double>()[i], arguments[1].data<double>()[i], arguments[2].data<double>()[i]);
      }
    });
    CastElements(results, r.output(0));
  };
}

constexpr OpDef Special(std::string_view name, cpu::SpecialFunction function, std::string_view inputs = "x: T",
                        std::string_view outputs = "y: T") {
  return {name, inputs, outputs, "T: {floats}", InferBroadcast, SpecialCpu, 0, static_cast<int>(function)};
}

constexpr OpDef kOps[] = {
    Special("Lgamma", kLgamma),
    Special("Digamma", kDigamma),
    Special("Ndtri", kNdtri),
    Special("Erfinv", kErfinv),
    Special("Dawsn", kDawson),
    Special("Expint", kExpint),
    Special("FresnelCos", kFresnelCos),
    Special("FresnelSin", kFresnelSin),
    Special("Spence", kSpence),
    Special("BesselI0", kBesselI0),
    Special("BesselI0e", kBesselI0e),
    Special("BesselI1", kBesselI1),
    Special("BesselI1e", kBesselI1e),
    Special("BesselJ0", kBesselJ0),
    Special("BesselJ1", kBesselJ1),
    Special("BesselK0", kBesselK0),
    Special("BesselK0e", kBesselK0e),
    Special("BesselK1", kBesselK1),
    Special("BesselK1e", kBesselK1e),
    Special("BesselY0", kBesselY0),
    Special("BesselY1", kBesselY1),
    Special("Igamma", kIgamma, "a: T; x: T", "z: T"),
    Special("Igammac", kIgammac, "a: T; x: T", "z: T"),
    Special("Polygamma", kPolygamma, "a: T; x: T", "z: T"),
    Special("Zeta", kZeta, "x: T; q: T", "z: T"),
    Special("Betainc", kBetainc, "a: T; b: T; x: T", "z: T"),
};

}  // namespace

std::span<const OpDef> SpecialOps() { return kOps; }

}  // namespace tensorctl
