#include "kernels/gpu/emulated_libraries.h"

#include <algorithm>

namespace tensorctl::gpu {
namespace {

int64_t RowsOf(const Matrices& m) { return m.is_transposed ? m.columns : m.rows; }
int64_t ColumnsOf(const Matrices& m) { return m.is_transposed ? m.rows : m.columns; }

int64_t Place(const Matrices& m, int64_t batch, int64_t row, int64_t column) {
  return batch * m.batch_stride + (m.is_transposed ? column + row * m.leading : row + column * m.leading);
}

// Several sums at once, which the compiler can vectorize.
float Dot(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count) {
  constexpr int kWays = 8;
  float sums[kWays] = {};
  int64_t k = 0;
  for (; a_step == 1 && b_step == 1 && k + kWays <= count; k += kWays) {
    for (int j = 0; j < kWays; ++j) sums[j] += a[k + j] * b[k + j];
  }
  double sum = 0;
  for (; k < count; ++k) sum += a[k * a_step] * b[k * b_step];
  for (float part : sums) sum += part;
  return static_cast<float>(sum);
}

// The first `count` values, as a library with that rounding sees them.
class Operand {
 public:
  Operand(FloatArray array, int64_t count, Precision rounding) : values_(static_cast<const float*>(array.address)) {
    if (reinterpret_cast<uintptr_t>(array.address) % kAlignment != 0)
      Fail(ErrorKind::kInternal, "a library was given a misaligned tensor");
    if (!array.is_half && rounding == Precision::kFloat32) return;
    for (int i = 0; i < count; ++i) rounded_.push_back(Rounded(array[i], rounding));
    values_ = rounded_.data();
  }

  const float* At(int64_t place) const { return values_ + place; }

 private:
  const float* values_;
  std::vector<float> rounded_;
};

int64_t SpanOf(const Matrices& m, int64_t batch) { return Place(m, batch - 1, RowsOf(m) - 1, ColumnsOf(m) - 1) + 1; }

void Write(const Fusion& fusion, const Operands& operands, int64_t place, int64_t channel, float sum) {
  if (fusion.has_bias) sum += operands.bias[static_cast<int>(channel)];
  if (fusion.has_residual) sum += operands.residual[static_cast<int>(place)];
  sum = fusion.activation == FloatFunction::kRelu ? std::fmax(sum, 0.0F)
                                                  : Evaluate<1>(fusion.activation, {sum}, {}).lane[0];
  operands.out.Set(static_cast<int>(place), sum);
}

}  // namespace

float Rounded(float value, Precision precision) {
  if (precision == Precision::kFloat16) return FromHalf(ToHalf(value));
  if (precision == Precision::kFloat32 || !std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~uint32_t{0x1fff});
}

void RequireValid(const Gemm& gemm) {
  const auto is_valid = [](const Matrices& m) { return m.rows > 0 && m.columns > 0 && m.leading >= m.rows; };
  const auto& [batch, first, second, out, fusion] = gemm;
  if (batch < 1 || !is_valid(first) || !is_valid(second) || !is_valid(out) || out.is_transposed ||
      RowsOf(first) != out.rows || ColumnsOf(second) != out.columns || ColumnsOf(first) != RowsOf(second)) {
    Fail(ErrorKind::kInternal, "a GEMM's matrices do not fit");
  }
  if (batch > kLargestBatch) Fail(ErrorKind::kResource, "a batch of {} is too large for one GEMM", batch);
}

void RequireValid(const Convolution& convolution) {
  const auto fits = [](const WindowAxis& axis) {
    const int64_t slack = axis.input + 2 * axis.pad_before - ((axis.taps - 1) * axis.dilation + 1);
    return slack >= 0 && axis.output == slack / axis.stride + 1;
  };
  if (!std::ranges::all_of(convolution.shape.axes, fits))
    Fail(ErrorKind::kInternal, "a convolution's padding is not symmetric");
}

void Emulate(const Gemm& gemm, Precision rounding, const Operands& operands) {
  const auto& [count, first, second, out, fusion] = gemm;
  const Operand a(operands.first, SpanOf(first, count), rounding);
  const Operand b(operands.second, SpanOf(second, count), rounding);
  for (int64_t batch = 0; batch < count; ++batch) {
    for (int64_t column = 0; column < out.columns; ++column) {
      for (int64_t row = 0; row < out.rows; ++row) {
        const float sum = Dot(a.At(Place(first, batch, row, 0)), Place(first, 0, 0, 1),
                              b.At(Place(second, batch, 0, column)), Place(second, 0, 1, 0), RowsOf(second));
        Write(fusion, operands, Place(out, batch, row, column), row, sum);
      }
    }
  }
}

void Emulate(const Convolution& convolution, Precision rounding, const Operands& operands) {
  const ConvShape& shape = convolution.shape;
  const int64_t depth = shape.channels / shape.groups;
  std::vector<float> patch(shape.taps() * depth);
  const Operand filters(operands.first, shape.filters * std::ssize(patch), rounding);
  const Operand image(operands.second, shape.input_pixels() * shape.channels, rounding);
  for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
    for (int64_t filter = 0; filter < shape.filters; ++filter) {
      if (const int64_t share = shape.filters / shape.groups; filter % share == 0) {
        std::ranges::fill(patch, 0.0F);
        shape.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
          std::copy_n(image.At(source * shape.channels + filter / share * depth), depth, &patch[tap * depth]);
        });
      }
      const float sum = Dot(filters.At(filter * std::ssize(patch)), 1, patch.data(), 1, std::ssize(patch));
      Write(convolution.fusion, operands, pixel * shape.filters + filter, filter, sum);
    }
  }
}

}  // namespace tensorctl::gpu
