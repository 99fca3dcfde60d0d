// Fourier transforms over the last one, two or three axes, which is the op's variant. They go one axis
// at a time, in double precision.
#include <cmath>
#include <variant>

#include "kernels/cpu/fft.h"

#include "kernels/cpu/real_fft.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

using Complex = std::complex<double>;

enum class Direction { kForward, kInverse };

// A real signal's spectrum is symmetric, so only this much of it is stored.
int64_t HalfSpectrum(int64_t length) { return length > 0 ? length / 2 + 1 : length; }

struct AxisTransform {
  int axis;
  int64_t length;
  int64_t read;  // Either `length` or its half spectrum. Anything further along the axis is left out.
  int64_t kept;  // Likewise.
  std::variant<cpu::Fft, cpu::RealFft> fft;
};

// `in` and `out` are of any float or complex dtype, so that the first and last axes need no cast.
void Transform(const Tensor& in, const AxisTransform& step, Direction direction, Tensor& out) {
  if (const auto* real = std::get_if<cpu::RealFft>(&step.fft))
    return direction == Direction::kForward ? real->Forward(in, out) : real->Inverse(in, out);
  const auto& fft = std::get<cpu::Fft>(step.fft);
  const int64_t inner = out.shape().size(step.axis + 1, out.rank());
  const auto length = static_cast<double>(step.length);
  // The inverse is the forward transform between two conjugations.
  const double sign = direction == Direction::kInverse ? -1 : 1;
  const double scale = direction == Direction::kInverse ? 1 / length : 1;
  constexpr double kMovingCycles = 4;
  fft.ForEachBatch(out.size() / step.kept, kMovingCycles, [&](cpu::FftBatch& batch, int64_t first, int64_t count) {
    // Calls visit(line, k, element), a cache line of the batch at a time.
    const auto for_each = [&](int64_t along_axis, int64_t values, const auto& visit) {
      int64_t starts[cpu::Fft::kLargestBatch];
      for (int64_t i = 0; i < count; ++i) starts[i] = (first + i) / inner * along_axis * inner + (first + i) % inner;
      for (int64_t k = 0; k < values; ++k) {
        for (int64_t i = 0; i < count; ++i) visit(i, k, starts[i] + k * inner);
      }
    };
    Dispatch<kFloats | kComplexes>(in.dtype(), [&]<class T>() {
      for_each(in.dim(step.axis), step.read, [&, from = in.data<T>()](int64_t i, int64_t k, int64_t at) {
        batch.Set(i, k, {std::real(from[at]), sign * std::imag(from[at])});
      });
    });
    for (int64_t k = step.read; k < step.length; ++k) {
      for (int64_t i = 0; i < count; ++i) batch.Set(i, k, std::conj(batch.Get(i, step.length - k)));
    }
    batch.Forward();
    Dispatch<kFloats | kComplexes>(out.dtype(), [&]<class T>() {
      for_each(step.kept, step.kept, [&, to = out.mutable_data<T>()](int64_t i, int64_t k, int64_t at) {
        const Complex value = batch.Get(i, k);
        if constexpr (kIsComplex<T>) {
          to[at] = T(scale * value.real(), sign * scale * value.imag());
        } else {
          to[at] = scale * value.real();
        }
      });
    });
  });
}

void InferComplex(InferContext& c) { c.set_shape(0, c.ShapeOfRankBetween(0, c.op().variant)); }

template <Direction kDirection>
void InferReal(InferContext& c) {
  const int axes = c.op().variant;
  Shape shape = c.ShapeOfRankBetween(0, axes);
  Require(Compatible(c.shape(1), {axes}), "fft_length has shape {}, but must have [{}]", c.shape(1), axes);
  const Shape lengths = c.ShapeFromValue(1);
  for (int back = 1; back <= axes; ++back) {
    const int64_t length = lengths[-back];
    const int64_t spectrum = back == 1 ? HalfSpectrum(length) : length;
    const int64_t needed = kDirection == Direction::kForward ? length : spectrum;
    Require(shape[-back] <= 0 || shape[-back] >= needed,
            "input has shape {}, but fft_length {} needs {} values along axis {}", c.shape(0), lengths, needed, -back);
    shape.Set(-back, kDirection == Direction::kForward ? spectrum : length);
  }
  c.set_shape(0, shape);
}

template <Direction kDirection>
Kernel TransformCpu(const PrepareContext& c) {
  const Shape lengths = c.num_inputs() > 1 ? Shape(c.Ints(1)) : c.shape(0);
  std::vector<AxisTransform> steps;
  for (int back = 1; back <= c.op().variant; ++back) {
    const bool is_halved = kDirection == Direction::kInverse && c.num_inputs() > 1 && back == 1;
    const int64_t length = lengths[-back];
    using AnyFft = decltype(AxisTransform::fft);
    const bool is_real = c.num_inputs() > 1 && back == 1 && length > 0 && length % 2 == 0;
    steps.push_back({c.shape(0).rank() - back, length, is_halved ? HalfSpectrum(length) : length,
                     c.output(0).shape[-back], is_real ? AnyFft(cpu::RealFft(length)) : AnyFft(cpu::Fft(length))});
  }
  // The halved axis has to be next to the real signal.
  if (kDirection == Direction::kInverse) std::ranges::reverse(steps);
  return [steps](RunContext& r) {
    if (r.input(0).size() == 0) return ClearElements(r.output(0));
    Tensor values = r.input(0);
    for (const AxisTransform& step : steps) {
      Shape shape = values.shape();
      shape.Set(step.axis, step.kept);
      Tensor next = &step == &steps.back() ? r.output(0) : Tensor(DType::kComplex128, shape);
      Transform(values, step, kDirection, next);
      values = next;
    }
  };
}

constexpr OpDef OfComplex(std::string_view name, int axes, Kernel (*cpu)(const PrepareContext&)) {
  return {name, "input: Tcomplex", "output: Tcomplex", "Tcomplex: {complex} = complex64", InferComplex, cpu, 0, axes};
}

constexpr std::string_view kRealAttrs = "Treal: {float32, float64} = float32; Tcomplex: {complex} = complex64";
constexpr auto kForward = TransformCpu<Direction::kForward>;
constexpr auto kInverse = TransformCpu<Direction::kInverse>;

constexpr OpDef FromReal(std::string_view name, int axes) {
  return {name,
          "input: Treal; fft_length: int32",
          "output: Tcomplex",
          kRealAttrs,
          InferReal<Direction::kForward>,
          kForward,
          0,
          axes};
}

constexpr OpDef ToReal(std::string_view name, int axes) {
  return {name,
          "input: Tcomplex; fft_length: int32",
          "output: Treal",
          kRealAttrs,
          InferReal<Direction::kInverse>,
          kInverse,
          0,
          axes};
}

constexpr OpDef kOps[] = {
    OfComplex("FFT", 1, kForward),
    OfComplex("FFT2D", 2, kForward),
    OfComplex("FFT3D", 3, kForward),
    OfComplex("IFFT", 1, kInverse),
    OfComplex("IFFT2D", 2, kInverse),
    OfComplex("IFFT3D", 3, kInverse),
    OfComplex("BatchFFT", 1, kForward).AliasOf("FFT"),
    OfComplex("BatchFFT2D", 2, kForward).AliasOf("FFT2D"),
    OfComplex("BatchFFT3D", 3, kForward).AliasOf("FFT3D"),
    OfComplex("BatchIFFT", 1, kInverse).AliasOf("IFFT"),
    OfComplex("BatchIFFT2D", 2, kInverse).AliasOf("IFFT2D"),
    OfComplex("BatchIFFT3D", 3, kInverse).AliasOf("IFFT3D"),
    FromReal("RFFT", 1),
    FromReal("RFFT2D", 2),
    FromReal("RFFT3D", 3),
    ToReal("IRFFT", 1),
    ToReal("IRFFT2D", 2),
    ToReal("IRFFT3D", 3),
};

}  // namespace

std::span<const OpDef> FourierOps() { return kOps; }

}  // namespace tensorctl
