// Gamma and Poisson samples, which take as many draws as they need. The result is [samples, parameters], and
// each sample has its own stretch of the stream, counted parameter by parameter.
#include "lib/base/cast.h"
#include "lib/ops/random/stream.h"

namespace tensorctl {
namespace {

// Two kinds of draws from one stream. Each takes a block when it runs out, and uses the block's last value first.
class Draws {
 public:
  explicit Draws(const Philox& stream) : words_(stream) {}

  double NextUniform() {
    has_uniform_ = !has_uniform_;
    if (has_uniform_) uniform_ = {Uniform<double>(words_), Uniform<double>(words_)};
    return uniform_[has_uniform_ ? 1 : 0];
  }

  double NextNormal() {
    has_normal_ = !has_normal_;
    if (has_normal_) normal_ = NormalPair<double>(words_);
    return normal_[has_normal_ ? 1 : 0];
  }

 private:
  PhiloxWords words_;
  std::array<double, 2> uniform_{};
  bool has_uniform_ = false;
  std::array<double, 2> normal_{};
  bool has_normal_ = false;
};

// Marsaglia and Tsang (2000), with a power of a uniform draw to bring alpha below 1.
double Gamma(double alpha, Draws& draws) {
  if (!(alpha > 0) || std::isinf(alpha)) return alpha > 0 || alpha == 0 ? alpha : std::nan("");
  if (alpha == 1) return -std::log1p(-draws.NextUniform());
  const double d = alpha + (alpha < 1 ? 2.0 : -1.0) / 3;
  for (;;) {
    const double x = draws.NextNormal();
    const double root = 1 + x / (3 * std::sqrt(d));
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.NextUniform();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v * (alpha < 1 ? std::pow(draws.NextUniform(), 1 / alpha) : 1);
    }
  }
}

// Knuth's product of uniform draws for small rates, and otherwise Hormann's transformed rejection (1993).
double Poisson(double rate, Draws& draws) {
  if (!std::isfinite(rate)) return rate;
  if (rate < 10) {
    int count = 0;
    for (double product = draws.NextUniform(); product > std::exp(-rate); product *= draws.NextUniform()) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  const double scale = 1.1239 + 1.1328 / (b - 3.4);
  for (;;) {
    const double u = draws.NextUniform() - 0.5;
    const double v = draws.NextUniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    if (std::log(v * scale / (a / (margin * margin) + b)) <= k * std::log(rate) - rate - std::lgamma(k + 1)) return k;
  }
}

// The parameters are the last input. A stateful op appends their shape; a stateless one is given the whole.
void InferParameterized(InferContext& c) {
  InferSamples(c);
  const Shape& parameters = c.shape(c.num_inputs() - 1);
  Shape& shape = c.output(0).shape;
  if (c.op().variant == kSeedAttrs) shape = shape + parameters;
  if (!shape.has_rank() || !parameters.has_rank()) return;
  MergeShapes(shape.Slice(shape.rank() - std::min(shape.rank(), parameters.rank())), parameters,
              "the end of shape and the shape of the parameters");
}

Kernel Sampler(const PrepareContext& c, double (*sample)(double, Draws&)) {
  return [sample, source = StreamSource(c)](RunContext& r) {
    const Tensor parameters = Cast(r.input(r.num_inputs() - 1), DType::kFloat64);
    Tensor out(DType::kFloat64, r.output(0).shape());
    const Philox stream = source.Take(r, out.size() * kReserve);
    ParallelFor(out.size(), 300, [&](int64_t begin, int64_t end) {
      const int64_t samples = out.size() / parameters.size();
      for (int64_t i = begin; i < end; ++i) {
        Draws draws(stream.Skipped(i * kReserve));
        out.mutable_data<double>()[i % samples * parameters.size() + i / samples] =
            sample(parameters.data<double>()[i / samples], draws);
      }
    });
    CastElements(out, r.output(0));
  };
}

Kernel GammaCpu(const PrepareContext& c) { return Sampler(c, Gamma); }

Kernel PoissonCpu(const PrepareContext& c) { return Sampler(c, Poisson); }

constexpr OpDef kOps[] = {
    {.name = "RandomGamma",
     .inputs = "shape: S; alpha: T",
     .outputs = "output: T",
     .attrs = "seed: int = 0; seed2: int = 0; S: {index}; T: {float16, float32, float64}",
     .infer = InferParameterized,
     .cpu = GammaCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessRandomGammaV2",
     .inputs = "shape: T; seed: Tseed; alpha: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: {float16, float32, float64}; T: {index}; Tseed: {index} = int64",
     .infer = InferParameterized,
     .cpu = GammaCpu,
     .variant = kSeedInput},
    {.name = "StatelessRandomGammaV3",
     .inputs = "shape: shape_dtype; key: uint64; counter: uint64; alg: int32; alpha: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: {float16, float32, float64}; shape_dtype: {index} = int32",
     .infer = InferParameterized,
     .cpu = GammaCpu,
     .variant = kKeyAndCounter},
    {.name = "RandomPoisson",
     .inputs = "shape: S; rate: dtype",
     .outputs = "output: dtype",
     .attrs = "seed: int = 0; seed2: int = 0; S: {index}; dtype: {float16, float32, float64}",
     .infer = InferParameterized,
     .cpu = PoissonCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "RandomPoissonV2",
     .inputs = "shape: S; rate: R",
     .outputs = "output: dtype",
     .attrs = "seed: int = 0; seed2: int = 0; S: {index}; R: {index, float16, float32, float64} = float64; dtype: "
              "{index, float16, float32, float64} = int64",
     .infer = InferParameterized,
     .cpu = PoissonCpu,
     .traits = kDraws,
     .variant = kSeedAttrs},
    {.name = "StatelessRandomPoisson",
     .inputs = "shape: T; seed: Tseed; lam: Rtype",
     .outputs = "output: dtype",
     .attrs = "Rtype: {index, float16, float32, float64}; dtype: {index, float16, float32, float64}; T: {index}; "
              "Tseed: {index} = int64",
     .infer = InferParameterized,
     .cpu = PoissonCpu,
     .variant = kSeedInput},
};

}  // namespace

std::span<const OpDef> RejectionSamplingOps() { return kOps; }

}  // namespace tensorctl
