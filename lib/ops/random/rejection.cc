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

  template <class T>
  T NextUniform() {
    if (uniform_count_ == 0) {
      for (; uniform_count_ < sizeof(Philox::Block) / sizeof(T); ++uniform_count_)
        uniform_[uniform_count_] = Uniform<T>(words_);
    }
    return static_cast<T>(uniform_[--uniform_count_]);
  }

  double NextNormal() {
    has_normal_ = !has_normal_;
    if (has_normal_) normal_ = NormalPair<double>(words_);
    return normal_[has_normal_ ? 1 : 0];
  }

 private:
  PhiloxWords words_;
  std::array<double, 4> uniform_{};
  size_t uniform_count_ = 0;
  std::array<double, 2> normal_{};
  bool has_normal_ = false;
};

// Marsaglia and Tsang (2000), with a power of a uniform draw to bring alpha below 1.
double Gamma(double alpha, Draws& draws) {
  if (!(alpha > 0) || std::isinf(alpha)) return alpha > 0 || alpha == 0 ? alpha : std::nan("");
  if (alpha == 1) return -std::log1p(-draws.NextUniform<double>());
  const double d = alpha + (alpha < 1 ? 2.0 : -1.0) / 3;
  for (;;) {
    const double x = draws.NextNormal();
    const double root = 1 + x / (3 * std::sqrt(d));
    if (root <= 0) continue;
    const double v = root * root * root;
    const auto u = draws.NextUniform<double>();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v * (alpha < 1 ? std::pow(draws.NextUniform<double>(), 1 / alpha) : 1);
    }
  }
}

// Knuth's product of uniform draws for small rates, and otherwise Hormann's transformed rejection (1993).
template <class T>
double Poisson(double wide_rate, Draws& draws) {
  const auto rate = static_cast<T>(wide_rate);
  if (!std::isfinite(rate)) return rate;
  if (rate < 10) {
    int count = 0;
    for (T product = draws.NextUniform<T>(); product > std::exp(-rate); product *= draws.NextUniform<T>()) ++count;
    return count;
  }
  const T b = T(0.931) + T(2.53) * std::sqrt(rate);
  const T a = T(-0.059) + T(0.02483) * b;
  const T scale = T(1.1239) + T(1.1328) / (b - T(3.4));
  for (;;) {
    const T u = draws.NextUniform<T>() - T(0.5);
    const T v = draws.NextUniform<T>();
    const T margin = T(0.5) - std::abs(u);
    const T k = std::floor((2 * a / margin + b) * u + rate + T(0.43));
    if (margin >= T(0.07) && v <= T(0.9277) - T(3.6224) / (b - 2)) return k;
    if (k < 0 || (margin < T(0.013) && v > margin)) continue;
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

Kernel PoissonCpu(const PrepareContext& c) {
  const DType dtype = c.dtype(c.num_inputs() - 1);
  return Sampler(c, dtype == DType::kFloat32 || dtype == DType::kFloat16 ? Poisson<float> : Poisson<double>);
}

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
