// Integer matmuls and convolutions. See integer.h. The filters are as TFLite stores them: [filters, height, width,
// channels], or [1, height, width, filters] if depthwise. An input is 8 bits, int16, or float32 that each run
// quantizes.
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/common/broadcast.h"
#include "kernels/cpu/integer_convolution.h"
#include "kernels/cpu/requantizer.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/nn/convolution.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

enum IntegerForm { kIntegerConv, kIntegerDepthwise, kIntegerTransposed, kIntegerMatMul };

// From the range of some floats, with 0 among the results.
std::pair<float, int32_t> DynamicQuantization(std::span<const float> values, bool is_symmetric) {
  float lowest = 0;
  float highest = 0;
  for (const float value : values) {
    lowest = value < lowest ? value : lowest;
    highest = value > highest ? value : highest;
  }
  if (lowest == highest) return {1, 0};
  if (is_symmetric) return {std::max(-lowest, highest) / 127, 0};
  const double scale = (double{highest} - lowest) / 255;
  const double zero_point = -lowest < highest ? -128 - lowest / scale : 127 - highest / scale;
  return {static_cast<float>(scale), QuantizeValue(static_cast<float>(zero_point), 1, 0, IntegerRangeOf(DType::kInt8))};
}

// What comes before and after the sums of one convolution. Threads may share one.
class IntegerLayer {
 public:
  IntegerLayer(const PrepareContext& c, int64_t columns)
      : parameters_(IntegerParametersOf(c)), columns_(columns), is_matmul_(c.op().variant == kIntegerMatMul) {
    if (c.dtype(0) == DType::kFloat32) return;
    std::vector<double> scales(columns);
    for (int64_t i = 0; i < columns; ++i) {
      const float input = parameters_.inputs[0].scale();
      const float weight = parameters_.inputs[1].scale(i);
      // LiteRT's older kernels take this product in float32.
      const bool is_older = parameters_.arithmetic == Arithmetic::kMatMul ||
                            (parameters_.arithmetic == Arithmetic::kConvolution && c.dtype(0) == DType::kUInt8);
      scales[i] = (is_older ? double{input * weight} : double{input} * weight) / parameters_.output.scale();
    }
    const cpu::Rounding rounding = parameters_.arithmetic == Arithmetic::kDense ? cpu::Rounding::kOnce
                                   : c.dtype(0) == DType::kInt16                ? cpu::Rounding::kWide
                                                                                : cpu::Rounding::kTwice;
    parameters_.bias.resize(columns);
    requantizer_.emplace(scales, std::move(parameters_.bias), rounding, parameters_.Result(c.output(0).dtype));
  }

  // `totals` are the sums of each filter's weights. Only a matmul of floats needs them.
  void Run(const cpu::IntegerConvolution& convolve, const Tensor& input, std::span<const int32_t> totals,
           Tensor& out) const {
    if (input.dtype() == DType::kFloat32) return RunOnFloats(convolve, input, totals, out);
    if (input.dtype() == DType::kInt16) return RunOnShorts(convolve, input, out);
    convolve({input.bytes(), input.dtype() == DType::kInt8, parameters_.inputs[0].zero_point()},
             [&](const cpu::SumBlock& block) { requantizer_->Write(block, out.mutable_bytes()); });
  }

 private:
  // The high bytes and the low ones each have their own sums, which cannot overflow.
  void RunOnShorts(const cpu::IntegerConvolution& convolve, const Tensor& input, Tensor& out) const {
    Tensor wide = Tensor::Zeros(DType::kInt64, {out.size()});
    Tensor part(DType::kUInt8, {input.size()});
    for (const int shift : {0, 8}) {
      std::ranges::transform(input.values<int16_t>(), part.mutable_data<uint8_t>(),
                             [shift](int16_t x) { return static_cast<uint8_t>(x >> shift); });
      convolve({part.bytes(), shift > 0, 0}, [&](const cpu::SumBlock& block) {
        for (int64_t r = 0; r < std::ssize(block.rows); ++r) {
          int64_t* const to = wide.mutable_data<int64_t>() + block.rows[r] * columns_ + block.first_column;
          for (int64_t i = 0; i < block.columns; ++i) to[i] += int64_t{block.sums[r * block.stride + i]} << shift;
        }
      });
    }
    ParallelFor(out.size() / columns_, 4 * static_cast<double>(columns_), [&](int64_t begin, int64_t end) {
      requantizer_->Write(wide.values<int64_t>().subspan(begin * columns_, (end - begin) * columns_),
                          out.mutable_bytes() + begin * columns_ * out.element_size());
    });
  }

  // Each row of a matmul has its own quantization. A convolution gets one image at a time.
  void RunOnFloats(const cpu::IntegerConvolution& convolve, const Tensor& input, std::span<const int32_t> totals,
                   Tensor& out) const {
    const bool is_symmetric = parameters_.arithmetic == Arithmetic::kDynamicSymmetric;
    const int64_t length = is_matmul_ ? input.dim(-1) : input.size();
    Tensor bytes(DType::kInt8, {input.size()});
    std::vector<std::pair<float, int32_t>> parts(input.size() / length);
    ParallelFor(std::ssize(parts), 2 * static_cast<double>(length), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const std::span<const float> values = input.values<float>().subspan(i * length, length);
        parts[i] = DynamicQuantization(values, is_symmetric);
        cpu::QuantizeFloats(values.data(), 1 / parts[i].first, true, {DType::kInt8, parts[i].second, -128, 127}, length,
                            bytes.mutable_bytes() + i * length);
      }
    });
    const Quantization& weights = parameters_.inputs[1];
    convolve({bytes.bytes(), true, is_matmul_ ? 0 : parts[0].second}, [&](const cpu::SumBlock& block) {
      for (int64_t r = 0; r < std::ssize(block.rows); ++r) {
        const auto [scale, zero_point] = parts[is_matmul_ ? block.rows[r] : 0];
        float* const to = out.mutable_data<float>() + block.rows[r] * columns_;
        const int32_t* const sums = block.sums + r * block.stride;
        for (int64_t i = 0, column = block.first_column; i < block.columns; ++i, ++column) {
          const int32_t sum = sums[i] - (totals.empty() ? 0 : zero_point * totals[column]);
          to[column] = static_cast<float>(sum) * (scale * weights.scale(column));
        }
      }
    });
  }

  IntegerParameters parameters_;
  int64_t columns_;
  bool is_matmul_;
  std::optional<cpu::Requantizer> requantizer_;
};

cpu::Filter FilterOf(const PrepareContext& c) { return c.input(1).value ? ConstantFilter(c, 1) : cpu::Filter(); }

// Of the forward convolution of `image`.
ConvShape IntegerGeometry(const NodeContext& c, const Shape& image) {
  const Shape& filter = c.shape(1);
  const Shape taps = filter.Slice(1, 3);
  const Shape channels = c.op().variant == kIntegerDepthwise    ? Shape{1, filter[3]}
                         : c.op().variant == kIntegerTransposed ? Shape{filter[0], filter[3]}
                                                                : Shape{filter[3], filter[0]};
  return ConvolutionGeometry(c.attrs(), ImageFormat(c.attrs(), 4), image, taps + channels, false);
}

void InferIntegerConv(InferContext& c) {
  const Shape image = c.ShapeOfRank(0, 4);
  const bool is_transposed = c.op().variant == kIntegerTransposed;
  Shape sizes = is_transposed ? c.ShapeFromValue(2) : image;
  if (!sizes.has_rank()) sizes = Shape::OfRank(4);
  Require(sizes.rank() == 4, "the result's shape is {}, but must have rank 4", sizes);
  const ConvShape shape = IntegerGeometry(c, sizes);
  const Shape convolved = ImageFormat(c.attrs(), 4).OutputShape(shape, shape.filters);
  Require(!is_transposed || (Compatible(image, convolved) && shape.groups == 1),
          "the input has shape {}, but convolving {} gives {}", image, sizes, convolved);
  c.set_shape(0, is_transposed ? sizes : convolved);
}

ConvShape ShapeOfIntegerConv(const PrepareContext& c) {
  return IntegerGeometry(c, c.op().variant == kIntegerTransposed ? Shape(c.Ints(2)) : c.shape(0));
}

Kernel IntegerConvCpu(const PrepareContext& c) {
  if (c.shape(0).size() == 0) FailUnsupported("an integer convolution of an empty input is not supported");
  ConvShape shape = ShapeOfIntegerConv(c);
  const int64_t parts = c.dtype(0) == DType::kFloat32 ? std::exchange(shape.batch, 1) : 1;
  const auto prepare = [shape, form = c.op().variant,
                        zeros = IntegerParametersOf(c).inputs[1].zero_points](const cpu::Filter& filter) {
    const cpu::ByteFilter bytes =
        form == kIntegerDepthwise ? cpu::ByteFilter::FiltersLast(filter, zeros, 1, shape.filters)
                                  : cpu::ByteFilter::FiltersFirst(filter, zeros, shape.taps(), filter.tensor.dim(3));
    return (form == kIntegerTransposed ? cpu::PrepareIntegerTransposedConvolution : cpu::PrepareIntegerConvolution)(
        shape, bytes);
  };
  const cpu::Filter filter = FilterOf(c);
  return [=, layer = IntegerLayer(c, c.output(0).shape[3]),
          prepared = filter.tensor ? prepare(filter) : nullptr](RunContext& r) {
    const cpu::IntegerConvolution of_run = prepared ? nullptr : prepare({r.input(1)});
    if (parts == 1) return layer.Run(prepared ? prepared : of_run, r.input(0), {}, r.output(0));
    for (int64_t i = 0; i < parts; ++i) {
      const auto part_of = [&](const Tensor& whole) {
        return whole.Part(i * whole.size() / parts, {whole.size() / parts});
      };
      Tensor out = part_of(r.output(0));
      layer.Run(prepared ? prepared : of_run, part_of(r.input(0)), {}, out);
    }
  };
}

double IntegerConvFlops(const PrepareContext& c) { return ShapeOfIntegerConv(c).flops(); }

void InferIntegerMatMul(InferContext& c) {
  const Shape& a = c.ShapeOfRankBetween(0, 2);
  const Shape& b = c.ShapeOfRankBetween(1, 2);
  if (!a.has_rank() || !b.has_rank()) return;
  const bool is_transposed = c.attrs().Bool("transposed");
  Require(Compatible(a[-1], b[is_transposed ? -1 : -2]), "cannot multiply {} by {}", a, b);
  c.set_shape(0, BroadcastShapes(a.Slice(0, -2), b.Slice(0, -2)) + Shape{a[-2], b[is_transposed ? -2 : -1]});
}

// One right matrix, and all the rows that meet it at once.
struct IntegerProduct {
  cpu::IntegerConvolution multiply;
  std::vector<int32_t> totals;
};

class IntegerProducts {
 public:
  explicit IntegerProducts(const PrepareContext& c)
      : is_transposed_(c.attrs().Bool("transposed")),
        zero_points_(IntegerParametersOf(c).inputs[1].zero_points),
        needs_totals_(IntegerParametersOf(c).arithmetic == Arithmetic::kDynamicAsymmetric) {
    const Shape& out = c.output(0).shape;
    const bool is_one = c.shape(1).Slice(0, -2).size() == 1;
    shape_ = {{.batch = is_one ? out.size() / out[-1] : out[-2], .channels = c.shape(0)[-1]}, out[-1]};
    if (is_one) {
      offsets_ = {{0, 0}};
      return;
    }
    const BroadcastPlan plan(out.Slice(0, -2), std::array{c.shape(0).Slice(0, -2), c.shape(1).Slice(0, -2)});
    plan.ForEachRun(0, plan.size(), [&](int64_t /*first*/, int64_t count, const int64_t* at) {
      for (int64_t i = 0; i < count; ++i)
        offsets_.push_back({at[0] + i * plan.last_stride(0), at[1] + i * plan.last_stride(1)});
    });
  }

  IntegerProduct Prepare(const cpu::Filter& matrix) const {
    const cpu::ByteFilter bytes =
        is_transposed_ ? cpu::ByteFilter::FiltersFirst(matrix, zero_points_, 1, shape_.channels)
                       : cpu::ByteFilter::FiltersLast(matrix, zero_points_, shape_.channels, shape_.filters);
    IntegerProduct product{cpu::PrepareIntegerConvolution(shape_, bytes)};
    std::vector<int16_t> weights(needs_totals_ ? shape_.channels : 0);
    for (int64_t i = 0; needs_totals_ && i < shape_.filters; ++i) {
      bytes.Read(i, 0, shape_.channels, weights.data());
      product.totals.push_back(std::accumulate(weights.begin(), weights.end(), 0));
    }
    return product;
  }

  bool is_one() const { return offsets_.size() == 1; }

  void RunEach(const IntegerLayer& layer, const Tensor& a, const Tensor& b, Tensor& out) const {
    ParallelFor(std::ssize(offsets_), 2000 + shape_.flops() / 30, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto matrix = [](const Tensor& whole, int64_t index, int64_t rows, int64_t columns) {
          return whole.Part(index * rows * columns, {rows, columns});
        };
        const IntegerProduct product = Prepare({matrix(b, offsets_[i][1], shape_.channels, shape_.filters)});
        Tensor results = matrix(out, i, shape_.batch, shape_.filters);
        layer.Run(product.multiply, matrix(a, offsets_[i][0], shape_.batch, shape_.channels), product.totals, results);
      }
    });
  }

 private:
  bool is_transposed_;
  std::vector<int32_t> zero_points_;
  bool needs_totals_;
  ConvShape shape_;
  std::vector<std::array<int64_t, 2>> offsets_;  // For each result matrix, those of its two operands.
};

Kernel IntegerMatMulCpu(const PrepareContext& c) {
  if (c.shape(0).size() == 0) FailUnsupported("an integer matmul with nothing to add up is not supported");
  const IntegerProducts products(c);
  IntegerLayer layer(c, c.output(0).shape[-1]);
  if (const cpu::Filter filter = FilterOf(c); filter.tensor && products.is_one()) {
    return [layer = std::move(layer), product = products.Prepare(filter)](RunContext& r) {
      layer.Run(product.multiply, r.input(0), product.totals, r.output(0));
    };
  }
  return [products, layer = std::move(layer)](RunContext& r) {
    products.RunEach(layer, r.input(0), r.input(1), r.output(0));
  };
}

double IntegerMatMulFlops(const PrepareContext& c) {
  return 2.0 * static_cast<double>(c.output(0).shape.size()) * static_cast<double>(c.shape(0)[-1]);
}

constexpr OpDef IntegerConvRow(std::string_view name, IntegerForm form) {
  return {name,
          form == kIntegerTransposed ? "input: T; filter: W; sizes: int32" : "input: T; filter: W",
          "output: out_type",
          "T: {int8, uint8, int16, float32}; W: {int8, uint8}; out_type: type; strides: list(int); "
          "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; dilations: list(int) = []",
          InferIntegerConv,
          IntegerConvCpu,
          0,
          form,
          IntegerConvFlops};
}

constexpr OpDef kOps[] = {
    IntegerConvRow("@IntegerConv", kIntegerConv),
    IntegerConvRow("@IntegerDepthwiseConv", kIntegerDepthwise),
    IntegerConvRow("@IntegerTransposedConv", kIntegerTransposed),
    {"@IntegerMatMul", "a: T; b: W", "product: out_type",
     "T: {int8, uint8, int16, float32}; W: {int8, uint8}; out_type: type; transposed: bool", InferIntegerMatMul,
     IntegerMatMulCpu, 0, kIntegerMatMul, IntegerMatMulFlops},
};

}  // namespace

std::span<const OpDef> IntegerLayerOps() { return kOps; }

}  // namespace tensorctl
