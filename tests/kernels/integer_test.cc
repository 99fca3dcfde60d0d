// The integer and bfloat16 kernels against plain loops, on every SIMD target that the machine runs. emulate.sh runs
// them on other processors.
#include <algorithm>
#include <array>

#include "kernels/cpu/bfloat16_convolution.h"
#include "kernels/cpu/integer_convolution.h"
#include "kernels/cpu/requantizer.h"
#include "kernels/cpu/simd/bytes.h"
#include "lib/base/cast.h"
#include "lib/base/quantization.h"
#include "tests/kernels/on_each_target.h"

namespace tensorctl::cpu {
namespace {

using Prepare = std::function<IntegerConvolution(const ConvShape&, const ByteFilter&)>;

Tensor Centred(const Tensor& values, int32_t zero_point) {
  Tensor wide = Cast(values, DType::kInt32);
  for (int32_t& value : wide.mutable_values<int32_t>()) value -= zero_point;
  return wide;
}

// [a, b, c] to [b, c, a], or to [b, a, c].
Tensor MovedBack(const Tensor& x, bool to_the_end) {
  const auto [a, b, c] = std::array{x.dim(0), x.dim(1), x.dim(2)};
  Tensor moved(x.dtype(), to_the_end ? Shape{b, c, a} : Shape{b, a, c});
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto [first, middle, last] = std::array{i / (b * c), i / c % b, i % c};
    CopyElements(x, i, moved, to_the_end ? (middle * c + last) * a + first : (middle * a + first) * c + last, 1);
  }
  return moved;
}

Filter Constant(const Tensor& tensor) {
  return {tensor, [](std::string_view, FunctionRef<Handle()> make) { return make(); }};
}

class IntegerSimd : public OnEachTarget {
 protected:
  DType ByteType() { return random_.Between(0, 1) == 0 ? DType::kInt8 : DType::kUInt8; }
  int32_t ValueOf(DType dtype) { return random_.Between(IntegerRangeOf(dtype).lowest, IntegerRangeOf(dtype).highest); }

  // Half of the tensors have only the two extremes, which is where a kernel would saturate.
  Tensor Integers(DType dtype, const Shape& shape) {
    const IntegerRange range = IntegerRangeOf(dtype);
    const bool is_extreme = random_.Between(0, 1) == 0;
    Tensor values(DType::kInt32, shape);
    for (int32_t& value : values.mutable_values<int32_t>())
      value = is_extreme ? random_.OneOf({range.lowest, range.highest}) : ValueOf(dtype);
    return Cast(values, dtype);
  }

  WindowAxis Axis(int64_t taps, int64_t stride, int64_t dilation) {
    WindowAxis axis{random_.Between(1, 11), 1, taps, stride, dilation};
    const int64_t extent = axis.reach();
    axis.pad_before = random_.Between(0, extent - 1);
    axis.output =
        std::max<int64_t>(axis.input + axis.pad_before + random_.Between(0, extent - 1) - extent, 0) / stride + 1;
    return axis;
  }

  ConvShape RandomShape(int64_t groups, int64_t channels, int64_t filters, int64_t most_dilation = 3) {
    const auto axis = [&] {
      return Axis(random_.OneOf({1, 1, 2, 3, 3, 5}), random_.OneOf({1, 1, 2, 3}), random_.OneOf({1, 1, most_dilation}));
    };
    return {{random_.Between(1, 2), {WindowAxis(), axis(), axis()}, groups * channels}, groups * filters, groups};
  }

  // The filter has its filters first. Each sum has to be handed on once, in the first run and in later ones.
  static void Expect(const ConvShape& shape, const Prepare& prepare, const Tensor& input, int32_t zero_point,
                     const Tensor& filter, int32_t filter_zero_point, bool is_transposed = false) {
    const int64_t columns = filter.dim(0);
    Tensor want(DType::kInt32, {is_transposed ? shape.input_pixels() : shape.output_pixels(), columns});
    (is_transposed ? ConvolveTransposed : Convolve)(
        shape, Centred(input, zero_point), MovedBack(Centred(filter, filter_zero_point), !is_transposed), want);
    const IntegerConvolution convolve =
        prepare(shape, ByteFilter::FiltersFirst(Constant(filter), {filter_zero_point}, filter.dim(1), filter.dim(2)));
    for (int run = 0; run < 2; ++run) {
      Tensor got = Tensor::Zeros(DType::kInt32, want.shape());
      convolve({input.bytes(), input.dtype() == DType::kInt8, zero_point}, [&](const SumBlock& block) {
        for (size_t r = 0; r < block.rows.size(); ++r) {
          int32_t* const to = got.mutable_data<int32_t>() + block.rows[r] * columns + block.first_column;
          for (int64_t i = 0; i < block.columns; ++i) to[i] += block.sums[r * block.stride + i];
        }
      });
      ASSERT_TRUE(Identical(got, want)) << ToString(input.shape()) << " by " << ToString(filter.shape()) << ", run "
                                        << run;
    }
  }

  void Check(const ConvShape& shape, const Prepare& prepare, bool is_transposed = false) {
    const Tensor input = Integers(ByteType(), is_transposed ? Shape{shape.output_pixels(), shape.filters}
                                                            : Shape{shape.input_pixels(), shape.channels});
    const bool is_symmetric = random_.Between(0, 2) > 0;
    const Tensor filter = Integers(is_symmetric ? DType::kInt8 : DType::kUInt8,
                                   is_transposed ? Shape{shape.channels, shape.taps(), shape.filters}
                                                 : Shape{shape.filters, shape.taps(), shape.channels / shape.groups});
    Expect(shape, prepare, input, ValueOf(input.dtype()), filter, is_symmetric ? 0 : ValueOf(DType::kUInt8),
           is_transposed);
  }

  QuantizedResult Result(DType dtype) {
    const IntegerRange range = IntegerRangeOf(dtype);
    const int32_t zero_point = dtype == DType::kInt16 ? 0 : ValueOf(dtype);
    return {dtype, zero_point, static_cast<int32_t>(random_.OneOf({range.lowest, zero_point})),
            static_cast<int32_t>(random_.OneOf({range.highest, random_.Between(zero_point, range.highest)}))};
  }

  double Scale(int least_exponent, int most_exponent) {
    const double mantissa = random_.Between(0, 3) == 0 ? 1 : random_.Floats({}, 1, 2).scalar<float>();
    return std::ldexp(mantissa, static_cast<int>(random_.Between(least_exponent, most_exponent)));
  }
};

TENSORCTL_TEST_ON_EACH_TARGET(IntegerSimd);

TEST_P(IntegerSimd, Convolutions) {
  for (int round = 0; round < 60; ++round) {
    Check(RandomShape(random_.OneOf({1, 1, 1, 3}), random_.OneOf({1, 2, 3, 7, 18}),
                      random_.OneOf({1, 5, 16, 23, 49, 70})),
          PrepareDirectIntegerConvolution);
  }
}

TEST_P(IntegerSimd, MatMuls) {
  for (const auto& [rows, depth, columns] :
       {std::array{1, 515, 259}, {2, 130, 1030}, {49, 300, 340}, {401, 17, 24}, {7, 1, 1}})
    Check({{.batch = rows, .channels = depth}, columns}, PrepareIntegerConvolution);
}

TEST_P(IntegerSimd, DepthwiseConvolutions) {
  for (int round = 0; round < 80; ++round) {
    ConvShape shape = RandomShape(random_.OneOf({2, 7, 16, 24, 33, 72}), 1, random_.OneOf({1, 1, 1, 3}));
    if (round % 3 == 0) shape.axes = {WindowAxis(), Axis(3, 1 + round % 2, 1), Axis(3, 1 + round % 2, 1)};
    Check(shape, PrepareIntegerDepthwise);
  }
}

TEST_P(IntegerSimd, TransposedConvolutions) {
  for (int round = 0; round < 40; ++round)
    Check(RandomShape(1, random_.OneOf({1, 6, 20}), random_.OneOf({1, 3, 8}), 1), PrepareIntegerTransposedConvolution,
          true);
}

Prepare Winograd(int size, int& other_runs) {
  return [size, &other_runs](const ConvShape& shape, const ByteFilter& filter) {
    return PrepareIntegerWinograd(
        shape, filter, size,
        [&other_runs, direct = PrepareDirectIntegerConvolution(shape, filter)](const ByteImage& image, SumSink sink) {
          ++other_runs;
          direct(image, sink);
        });
  };
}

TEST_P(IntegerSimd, WinogradsMethodIsExact) {
  constexpr int kRounds = 24;
  int other_runs = 0;
  for (int round = 0; round < kRounds; ++round) {
    const ConvShape shape{
        {random_.Between(1, 4), {WindowAxis(), Axis(3, 1, 1), Axis(3, 1, 1)}, random_.OneOf({16, 17, 40})},
        random_.OneOf({3, 16, 35, 66})};
    Check(shape, Winograd(2 + 2 * (round % 2), other_runs));
  }
  EXPECT_LT(other_runs, kRounds * 5 / 4);  // A first run, and weights that are too large.
}

// 9 * 114 * 128 * 255 is just under 2^25.
TEST_P(IntegerSimd, WinogradsMethodYieldsWhereItsSumsWouldWrap) {
  for (const int64_t channels : {114, 115}) {
    const WindowAxis axis{.input = 6, .output = 4, .taps = 3};
    const ConvShape shape{{1, {WindowAxis(), axis, axis}, channels}, 2};
    const auto all = [](const Shape& of, int8_t value) {
      return Tensor::Vector(std::vector(of.size(), value)).Reshaped(of);
    };
    int other_runs = 0;
    Expect(shape, Winograd(4, other_runs), all({36, channels}, 127), -128, all({2, 9, channels}, -128), 0);
    EXPECT_EQ(other_runs, channels == 114 ? 1 : 2);
  }
}

TEST_P(IntegerSimd, RequantizationRoundsAsTheFixedPointFunctionsDo) {
  for (int round = 0; round < 200; ++round) {
    const int64_t columns = random_.Between(1, 70);
    const int64_t first = random_.Between(0, columns - 1);
    const int exponent = static_cast<int>(random_.OneOf({-2, -3, -9, -14, -27, -33}));
    std::vector<double> scales(columns);
    std::vector<int64_t> biases(columns);
    const int64_t reach = std::min<int64_t>(int64_t{100} << -exponent, 1 << 29);
    std::ranges::generate(scales, [&] { return Scale(exponent - 1, exponent); });
    std::ranges::generate(biases, [&] { return random_.Between(-reach, reach); });
    const QuantizedResult result = Result(ByteType());
    const Rounding rounding = round % 3 == 0 ? Rounding::kOnce : Rounding::kTwice;
    const std::vector<int64_t> rows = {4, 0, 3, 1, 2};
    std::vector<int32_t> sums(rows.size() * 80);
    std::ranges::generate(sums, [&] { return random_.Between(-reach, reach); });
    Tensor got = Tensor::Zeros(result.dtype, {5, columns});
    Requantizer(scales, biases, rounding, result)
        .Write({sums.data(), 80, rows, first, columns - first}, got.mutable_bytes());
    Tensor want = Tensor::Zeros(DType::kInt32, got.shape());
    for (size_t r = 0; r < rows.size(); ++r) {
      for (int64_t c = first; c < columns; ++c) {
        const auto sum = static_cast<int32_t>(sums[r * 80 + c - first] + biases[c]);
        const int64_t scaled =
            rounding == Rounding::kOnce ? std::llround(sum * scales[c]) : Rescale(sum, Multiplier::Of(scales[c]));
        want.mutable_data<int32_t>()[rows[r] * columns + c] =
            std::clamp<int64_t>(scaled + result.zero_point, result.lowest, result.highest);
      }
    }
    ASSERT_TRUE(Identical(Cast(got, DType::kInt32), want)) << "round " << round;
  }
}

int32_t Combined(const QuantizedBinaryPlan& plan, int32_t a, int32_t b) {
  using enum QuantizedBinary;
  if (plan.op == kMul || plan.op == kPrelu)
    return plan.op == kPrelu && a >= 0 ? Rescale(a, plan.first) : Rescale(a * b, plan.last);
  const int32_t x = Rescale(a << plan.headroom, plan.first);
  const int32_t y = Rescale(b << plan.headroom, plan.second);
  return Rescale(plan.op == kAdd ? x + y : plan.op == kSub ? x - y : (x - y) * (x - y), plan.last);
}

TEST_P(IntegerSimd, OpsOfTwoTensors) {
  for (int round = 0; round < 150; ++round) {
    const auto op = static_cast<QuantizedBinary>(round % 5);
    const DType dtype = round % 3 == 0 ? DType::kInt16 : ByteType();
    const int headroom = op <= QuantizedBinary::kSub ? 15 : 0;
    const int last = -headroom - (op <= QuantizedBinary::kSub ? 0 : dtype == DType::kInt16 ? 15 : 7);
    const QuantizedBinaryPlan plan{op,
                                   {Result(dtype).zero_point, Result(dtype).zero_point},
                                   headroom,
                                   Multiplier::Of(std::min(Scale(-3, -1), 0.5)),
                                   Multiplier::Of(Scale(-4, -2)),
                                   Multiplier::Of(Scale(last - 1, last + 1)),
                                   Result(dtype)};
    const Tensor a = Integers(dtype, {random_.Between(1, 99)});
    const Tensor b = Integers(dtype, a.shape());
    Tensor got(dtype, a.shape());
    CombineQuantized(plan, a.bytes(), b.bytes(), a.size(), got.mutable_bytes());
    std::vector<int64_t> want = a.ToInts();
    std::ranges::transform(want, b.ToInts(), want.begin(), [&](int32_t x, int32_t y) {
      return std::clamp(Combined(plan, x - plan.zero_points[0], y - plan.zero_points[1]) + plan.result.zero_point,
                        plan.result.lowest, plan.result.highest);
    });
    ASSERT_EQ(got.ToInts(), want) << "round " << round;
  }
}

TEST_P(IntegerSimd, FloatsAreRoundedAwayFromZero) {
  std::vector<float> values = {NAN, INFINITY, -INFINITY, 1e30F, 0.49999997F / 4, -0.49999997F / 4};
  for (int i = -600; i < 600; ++i) values.push_back(static_cast<float>(i) / 8);
  for (const DType dtype : {DType::kInt8, DType::kUInt8, DType::kInt16}) {
    const QuantizedResult result{dtype, Result(dtype).zero_point, IntegerRangeOf(dtype).lowest,
                                 IntegerRangeOf(dtype).highest};
    Tensor got(dtype, {std::ssize(values)});
    QuantizeFloats(values.data(), 0.25F, false, result, got.size(), got.mutable_bytes());
    EXPECT_TRUE(Identical(got, Quantize(Tensor::Vector(values), {{0.25F}, {result.zero_point}}, dtype)))
        << ToString(dtype);
  }
}

TEST_P(IntegerSimd, LookupsMaximaAndSums) {
  for (const int64_t count : {1, 7, 16, 31, 64, 200, 777}) {
    const DType dtype = ByteType();
    const Tensor x = Integers(dtype, {count});
    const Tensor y = Integers(dtype, {count});
    const Tensor table = Integers(dtype, {256});
    Tensor found(dtype, {count});
    Tensor largest(dtype, {count});
    std::vector<int32_t> sums(count, 5);
    LookUpBytes(x.bytes(), table.bytes(), count, found.mutable_bytes());
    MaxOfBytes(std::array{x.bytes(), y.bytes()}, dtype == DType::kInt8, count, largest.mutable_bytes());
    AccumulateBytes(x.bytes(), dtype == DType::kInt8, count, sums.data());
    const auto [xs, ys, maxima] = std::array{x.ToInts(), y.ToInts(), largest.ToInts()};
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(found.bytes()[i], table.bytes()[xs[i] & 255]);
      ASSERT_EQ(maxima[i], std::max(xs[i], ys[i]));
      ASSERT_EQ(sums[i], 5 + xs[i]);
    }
  }
}

// Operands that are bfloat16 already lose nothing.
TEST_P(IntegerSimd, BFloat16Convolutions) {
  if (!HasBFloat16Dots() && GetParam() != "plain") GTEST_SKIP() << "this processor has no products of bfloat16";
  const auto rounded = [](const Tensor& x) { return Cast(Cast(x, DType::kBFloat16), DType::kFloat32); };
  for (int round = 0; round < 30; ++round) {
    const ConvShape shape =
        RandomShape(random_.OneOf({1, 1, 2}), random_.OneOf({2, 6, 34}), random_.OneOf({1, 16, 37}));
    const Tensor input = random_.Floats({shape.input_pixels(), shape.channels});
    const Tensor first = random_.Floats({shape.filters, shape.taps(), shape.channels / shape.groups});
    Tensor want(DType::kFloat32, {shape.output_pixels(), shape.filters});
    Convolve(shape, rounded(input), rounded(MovedBack(first, true)), want);
    for (float& value : want.mutable_values<float>()) value = std::max(value, 0.0F);
    Epilogue relu(shape.filters);
    relu.low = 0;
    Tensor got(DType::kFloat32, want.shape());
    const Filter filter = round % 2 == 0 ? Filter{first, nullptr, true} : Filter{MovedBack(first, true)};
    PrepareBFloat16Convolution(shape, filter)(input.data<float>(), {got.mutable_data<float>(), shape.filters, &relu});
    ASSERT_TRUE(Close(got, want)) << "round " << round;
  }
}

// TFLite's layout gives the bits of TensorFlow's, whichever way the convolution takes.
TEST_P(IntegerSimd, FloatFiltersMayHaveTheirFiltersFirst) {
  for (int round = 0; round < 40; ++round) {
    ConvShape shape = RandomShape(random_.OneOf({1, 1, 4}), random_.OneOf({2, 3, 35}), random_.OneOf({2, 3, 40}));
    const WindowAxis wide{.input = 24, .output = 24, .taps = 3, .pad_before = 1};
    if (round % 4 == 0) shape.axes = {WindowAxis(), wide, wide};
    const Tensor input = random_.Floats({shape.input_pixels(), shape.channels});
    const Tensor first = random_.Floats({shape.filters, shape.taps(), shape.channels / shape.groups});
    const Epilogue nothing(shape.filters);
    const auto convolved = [&](const Filter& filter) {
      Tensor out(DType::kFloat32, {shape.output_pixels(), shape.filters});
      PrepareConvolution(shape, filter)(input.data<float>(), {out.mutable_data<float>(), shape.filters, &nothing});
      return out;
    };
    ASSERT_TRUE(Identical(convolved({first, nullptr, true}), convolved({MovedBack(first, true)}))) << "round " << round;
  }
}

}  // namespace
}  // namespace tensorctl::cpu
