// The layers of 8-bit graphs. Every quantized tensor comes with the two floats that its lowest and highest values
// stand for. Products of bytes go to the integer kernels. Other arithmetic is that of the ordinary op, on quantized
// values in float64, where it is exact.
#include "kernels/cpu/integer_convolution.h"
#include "lib/base/cast.h"
#include "lib/ops/core/delegate.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/fused/separable.h"
#include "lib/ops/op.h"
#include "lib/ops/quantized/range.h"

namespace tensorctl {
namespace {

Tensor QuantizedValues(const Tensor& tensor) {
  return Cast(tensor.Reinterpreted(StorageType(tensor.dtype()), tensor.shape()), DType::kFloat64);
}

template <class Function>
Tensor MapQuantized(const Tensor& tensor, Function function) {
  Tensor values = QuantizedValues(tensor);
  for (double& quantized : values.mutable_values<double>()) quantized = static_cast<double>(function(quantized));
  return values;
}

void SetRange(RunContext& r, float min, float max) {
  *r.output(r.num_outputs() - 2).mutable_data<float>() = min;
  *r.output(r.num_outputs() - 1).mutable_data<float>() = max;
}

void SetResult(RunContext& r, const Tensor& values, float min, float max) {
  Tensor& out = r.output(0);
  r.set_output(0, Cast(values, StorageType(out.dtype())).Reinterpreted(out.dtype(), out.shape()));
  SetRange(r, min, max);
}

QuantizedRange RangeOf(const RunContext& r, int input, int min, int max) {
  return {QuantizedLimits(r.input(input).dtype()), r.input(min).scalar<float>(), r.input(max).scalar<float>()};
}

// For an op with one tensor, whose bounds are the last inputs.
QuantizedRange RangeOf(const RunContext& r) { return RangeOf(r, 0, r.num_inputs() - 2, r.num_inputs() - 1); }

Tensor Requantized(const Tensor& tensor, const QuantizedRange& from, const QuantizedRange& to) {
  if (tensor.dtype() != DType::kQInt32 || to.limits.highest != 255) {
    return MapQuantized(tensor, [&](double quantized) { return to.Quantize(from.Dequantize(quantized)); });
  }
  // TensorFlow's usual case goes through fixed point, with 16 bits of fraction.
  const float width = to.max - to.min;
  const auto fixed = [&](double value) {
    return width == 0 ? 0 : static_cast<int64_t>(std::fmax(std::fmin(value, 0x1p62), -0x1p62));
  };
  const int64_t scale = fixed(255.0 * 0x10000 * (from.max - from.min) / width);
  const int64_t offset = fixed((from.min + from.max) / 2 * static_cast<float>(255.0 / width) * 0x10000) -
                         fixed(0x10000 * (to.min * 255.0) / width);
  return MapQuantized(tensor, [&](double quantized) {
    return std::clamp<int64_t>(((static_cast<int64_t>(quantized) * scale >> 32) + offset + 0x8000) >> 16, 0, 255);
  });
}

// The ordinary op that a row stands on is its variant.
enum Layer { kConvolution, kMatMul, kMul, kAdd, kBiasAdd, kMaxPool, kAvgPool, kReshape, kConcat, kConcatV2 };

Delegate OrdinaryOp(const NodeContext& c) {
  switch (c.op().variant) {
    case kConvolution:
      return {c, "Conv2D", {"strides", "padding", "dilations"}};
    case kMatMul:
      return {c, "MatMul", {"transpose_a", "transpose_b"}};
    case kMaxPool:
    case kAvgPool:
      return {c, c.op().variant == kMaxPool ? "MaxPool" : "AvgPool", {"ksize", "strides", "padding"}};
    default:
      return {c, c.op().name.substr(std::string_view("Quantized").size())};
  }
}

// The inputs that are not float32 go to the ordinary op. The rest are bounds.
void InferLayer(InferContext& c) {
  std::vector<TensorInfo> operands;
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (c.dtype(i) == DType::kFloat32) continue;
    if (kIndexTypes.contains(c.dtype(i))) {
      const Tensor* value = c.value(i);
      operands.push_back(value != nullptr ? TensorInfo::OfValue(*value) : c.input(i));
    } else {
      Require(kQuantized.contains(c.dtype(i)), "{} is {}, but must be quantized", c.InputName(i), c.dtype(i));
      operands.push_back({DType::kFloat64, c.shape(i)});
    }
  }
  InferScalars(c);
  c.set_shape(0, OrdinaryOp(c).Infer(std::move(operands)).shape);
}

void InferSameRange(InferContext& c) {
  InferScalars(c);
  InferSameShape(c);
}

void RequireWideResult(const PrepareContext& c) {
  if (c.output(0).dtype != DType::kQInt32)
    FailUnsupported("a result of {} is not supported: only qint32 is", c.output(0).dtype);
}

// Nothing unless it multiplies bytes, and is laid out as a convolution of one group.
std::optional<ConvShape> AsConvolution(const PrepareContext& c) {
  const Shape& input = c.shape(0);
  const Shape& filter = c.shape(1);
  if (input.size() == 0 || filter.size() == 0 || c.output(0).shape.size() == 0 || SizeOf(c.dtype(0)) > 1 ||
      SizeOf(c.dtype(1)) > 1)
    return std::nullopt;
  if (c.op().variant == kMatMul && !c.attrs().Bool("transpose_a"))
    return ConvShape{{.batch = input[0], .channels = input[1]}, c.output(0).shape[1]};
  if (c.op().variant != kConvolution || input[3] != filter[2]) return std::nullopt;
  return StageShape(c.attrs(), /*is_depthwise=*/false, input, filter);
}

// Nothing if 0 lies outside the range.
std::optional<int32_t> ZeroPointOf(const QuantizedRange& range) {
  const auto zero = static_cast<double>(range.QuantizeUnclamped(0));
  return range.limits.lowest <= zero && zero <= range.limits.highest ? std::optional(static_cast<int32_t>(zero))
                                                                     : std::nullopt;
}

// Sums of products of bytes. The filter is prepared ahead if it and its range are constants.
class ByteProducts {
 public:
  ByteProducts(const PrepareContext& c, const ConvShape& shape)
      : shape_(shape), has_filters_first_(c.op().variant == kMatMul && c.attrs().Bool("transpose_b")) {
    const Tensor& min = c.input(4).value;
    const Tensor& max = c.input(5).value;
    if (!c.input(1).value || !min || !max) return;
    if (const auto zero = ZeroPointOf({QuantizedLimits(c.dtype(1)), min.scalar<float>(), max.scalar<float>()}))
      prepared_ = Prepare(ConstantFilter(c, 1), *zero);
  }

  // Returns whether it could.
  bool Run(RunContext& r) const {
    const std::optional<int32_t> zeros[] = {ZeroPointOf(RangeOf(r, 0, 2, 3)), ZeroPointOf(RangeOf(r, 1, 4, 5))};
    if (!zeros[0] || !zeros[1]) return false;
    const cpu::IntegerConvolution of_run = prepared_ ? nullptr : Prepare({r.input(1)}, *zeros[1]);
    int32_t* const out = r.output(0).mutable_data<int32_t>();
    (prepared_ ? prepared_ : of_run)({r.input(0).bytes(), r.input(0).dtype() == DType::kQInt8, *zeros[0]},
                                     [&](const cpu::SumBlock& block) {
                                       for (int64_t i = 0; i < std::ssize(block.rows); ++i)
                                         std::copy_n(block.sums + i * block.stride, block.columns,
                                                     out + block.rows[i] * shape_.filters + block.first_column);
                                     });
    return true;
  }

 private:
  cpu::IntegerConvolution Prepare(const cpu::Filter& filter, int32_t zero) const {
    return cpu::PrepareIntegerConvolution(
        shape_, has_filters_first_ ? cpu::ByteFilter::FiltersFirst(filter, {zero}, 1, shape_.channels)
                                   : cpu::ByteFilter::FiltersLast(filter, {zero}, shape_.channels, shape_.filters));
  }

  ConvShape shape_;
  bool has_filters_first_;
  cpu::IntegerConvolution prepared_;
};

// With the zero point taken off both sides, a unit of the result is worth the product of their steps.
Kernel MatMulCpu(const PrepareContext& c) {
  RequireWideResult(c);
  const std::optional<ConvShape> shape = AsConvolution(c);
  return [op = OrdinaryOp(c), bytes = shape ? std::optional(ByteProducts(c, *shape)) : std::nullopt](RunContext& r) {
    const QuantizedRange ranges[] = {RangeOf(r, 0, 2, 3), RangeOf(r, 1, 4, 5)};
    const float bound = ranges[0].step() * ranges[1].step() * 0x1p31F;
    if (bytes && bytes->Run(r)) return SetRange(r, -bound, bound);
    const auto centred = [&](int i) {
      return MapQuantized(r.input(i),
                          [zero = ranges[i].QuantizeUnclamped(0)](double quantized) { return quantized - zero; });
    };
    SetResult(r, op.Run({centred(0), centred(1)}), -bound, bound);
  };
}

// The range of a sum leaves room for many more additions.
Kernel SumCpu(const PrepareContext& c) {
  RequireWideResult(c);
  return [op = OrdinaryOp(c), is_bias = c.op().variant == kBiasAdd](RunContext& r) {
    const QuantizedRange a = RangeOf(r, 0, 2, 3);
    const QuantizedRange b = RangeOf(r, 1, 4, 5);
    const float bound = std::max({a.max, -a.min, b.max, -b.min}) * (is_bias ? 0x1p17F : 0x1p14F);
    const QuantizedRange sum{QuantizedLimits(DType::kQInt32), -bound, bound};
    const auto widened = [&](const Tensor& tensor, const QuantizedRange& range) {
      if (is_bias) return Requantized(tensor, range, sum);
      // TensorFlow's QuantizedAdd rounds the step, and not each value.
      const int64_t base = sum.Quantize(range.Dequantize(0));
      return MapQuantized(tensor, [base, step = sum.Quantize(range.Dequantize(1)) - base](double quantized) {
        return base + quantized * step;
      });
    };
    SetResult(r, op.Run({widened(r.input(0), a), widened(r.input(1), b)}), sum.min, sum.max);
  };
}

Kernel PoolCpu(const PrepareContext& c) {
  return [op = OrdinaryOp(c)](RunContext& r) {
    Tensor pooled = op.Run({QuantizedValues(r.input(0))});
    // An average is truncated, and one that is an integer must not end up just below it.
    for (double& quantized : pooled.mutable_values<double>()) quantized *= 1 + 1e-12;
    SetResult(r, pooled, RangeOf(r).min, RangeOf(r).max);
  };
}

Kernel ReshapeCpu(const PrepareContext& c) {
  return [shape = c.output(0).shape](RunContext& r) {
    r.set_output(0, r.input(0).Reshaped(shape));
    SetRange(r, RangeOf(r).min, RangeOf(r).max);
  };
}

Kernel ConcatCpu(const PrepareContext& c) {
  return [op = OrdinaryOp(c), values = c.InputsNamed("values")](RunContext& r) {
    const int count = values.count;
    const auto range_of = [&](int i) { return RangeOf(r, values.begin + i, count + 1 + i, 2 * count + 1 + i); };
    QuantizedRange all{range_of(0).limits, 0, range_of(0).max};
    for (int i = 0; i < count; ++i)
      all = {all.limits, std::min(all.min, range_of(i).min), std::max(all.max, range_of(i).max)};
    if (all.limits.lowest < 0) all.min = -(all.max = std::max(-all.min, std::abs(all.max)));
    std::vector<Tensor> operands(count + 1, r.input(values.begin == 0 ? count : 0));
    for (int i = 0; i < count; ++i) {
      const Tensor& part = r.input(values.begin + i);
      const bool fits = range_of(i).min == all.min && range_of(i).max == all.max;
      operands[values.begin + i] = fits ? QuantizedValues(part) : Requantized(part, range_of(i), all);
    }
    SetResult(r, op.Run(std::move(operands)), all.min, all.max);
  };
}

enum Ceiling { kNoCeiling, kSix, kGivenCeiling };

Kernel ReluCpu(const PrepareContext& c) {
  if (c.output(0).dtype != c.dtype(0))
    FailUnsupported("a result of {} from {} is not supported", c.output(0).dtype, c.dtype(0));
  return [ceiling = c.op().variant](RunContext& r) {
    const QuantizedRange range = RangeOf(r);
    const auto lowest = static_cast<double>(range.Quantize(0));
    const double highest = ceiling == kNoCeiling
                               ? range.limits.highest
                               : static_cast<double>(range.Quantize(ceiling == kSix ? 6 : r.input(1).scalar<float>()));
    SetResult(
        r, MapQuantized(r.input(0), [&](double quantized) { return std::min(std::max(quantized, lowest), highest); }),
        range.min, range.max);
  };
}

// From the lowest value in use, or zero, to the highest.
std::pair<float, float> UsedRange(const RunContext& r) {
  if (r.input(0).size() == 0) return {0, 0};
  const Tensor values = QuantizedValues(r.input(0));
  const auto [lowest, highest] = std::ranges::minmax(values.values<double>());
  return {std::min(0.0F, RangeOf(r).Dequantize(lowest)), RangeOf(r).Dequantize(highest)};
}

Kernel UsedRangeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const auto [min, max] = UsedRange(r);
    SetRange(r, min, max);
  };
}

Kernel RequantizeCpu(const PrepareContext& c) {
  return [limits = QuantizedLimits(c.output(0).dtype)](RunContext& r) {
    const auto [min, max] = r.num_inputs() > 3 ? std::pair(RangeOf(r).min, RangeOf(r).max) : UsedRange(r);
    Require(min <= 0 && min <= max, "the new range is [{}, {}], but must rise from zero or below", min, max);
    SetResult(r, Requantized(r.input(0), RangeOf(r, 0, 1, 2), {limits, min, max}), min, max);
  };
}

constexpr OpDef kOps[] = {
    {.name = "QuantizedConv2D",
     .inputs = "input: Tinput; filter: Tfilter; min_input: float32; max_input: float32; min_filter: float32; "
               "max_filter: float32",
     .outputs = "output: out_type; min_output: float32; max_output: float32",
     .attrs = "Tinput: {quantized}; Tfilter: {quantized}; out_type: {quantized} = qint32; strides: list(int); padding: "
              "{'SAME', 'VALID'}; dilations: list(int) = [1, 1, 1, 1]",
     .infer = InferLayer,
     .cpu = MatMulCpu,
     .variant = kConvolution},
    {.name = "QuantizedMatMul",
     .inputs = "a: T1; b: T2; min_a: float32; max_a: float32; min_b: float32; max_b: float32",
     .outputs = "out: Toutput; min_out: float32; max_out: float32",
     .attrs = "T1: {quantized}; T2: {quantized}; Toutput: {quantized} = qint32; transpose_a: bool = false; "
              "transpose_b: bool = false; Tactivation: {quantized} = quint8",
     .infer = InferLayer,
     .cpu = MatMulCpu,
     .variant = kMatMul},
    {.name = "QuantizedMul",
     .inputs = "x: T1; y: T2; min_x: float32; max_x: float32; min_y: float32; max_y: float32",
     .outputs = "z: Toutput; min_z: float32; max_z: float32",
     .attrs = "T1: {quantized}; T2: {quantized}; Toutput: {quantized} = qint32",
     .infer = InferLayer,
     .cpu = MatMulCpu,
     .variant = kMul},
    {.name = "QuantizedAdd",
     .inputs = "x: T1; y: T2; min_x: float32; max_x: float32; min_y: float32; max_y: float32",
     .outputs = "z: Toutput; min_z: float32; max_z: float32",
     .attrs = "T1: {quantized}; T2: {quantized}; Toutput: {quantized} = qint32",
     .infer = InferLayer,
     .cpu = SumCpu,
     .variant = kAdd},
    {.name = "QuantizedBiasAdd",
     .inputs = "input: T1; bias: T2; min_input: float32; max_input: float32; min_bias: float32; max_bias: float32",
     .outputs = "output: out_type; min_out: float32; max_out: float32",
     .attrs = "T1: {quantized}; T2: {quantized}; out_type: {quantized}",
     .infer = InferLayer,
     .cpu = SumCpu,
     .variant = kBiasAdd},
    {.name = "QuantizedMaxPool",
     .inputs = "input: T; min_input: float32; max_input: float32",
     .outputs = "output: T; min_output: float32; max_output: float32",
     .attrs = "T: {quantized}; ksize: list(int); strides: list(int); padding: {'SAME', 'VALID'}",
     .infer = InferLayer,
     .cpu = PoolCpu,
     .variant = kMaxPool},
    {.name = "QuantizedAvgPool",
     .inputs = "input: T; min_input: float32; max_input: float32",
     .outputs = "output: T; min_output: float32; max_output: float32",
     .attrs = "T: {quantized}; ksize: list(int); strides: list(int); padding: {'SAME', 'VALID'}",
     .infer = InferLayer,
     .cpu = PoolCpu,
     .variant = kAvgPool},
    {.name = "QuantizedReshape",
     .inputs = "tensor: T; shape: Tshape; input_min: float32; input_max: float32",
     .outputs = "output: T; output_min: float32; output_max: float32",
     .attrs = "T: type; Tshape: {index} = int32",
     .infer = InferLayer,
     .cpu = ReshapeCpu,
     .variant = kReshape},
    {.name = "QuantizedConcat",
     .inputs = "concat_dim: int32; values: N * T; input_mins: N * float32; input_maxes: N * float32",
     .outputs = "output: T; output_min: float32; output_max: float32",
     .attrs = "N: int >= 2; T: type",
     .infer = InferLayer,
     .cpu = ConcatCpu,
     .variant = kConcat},
    {.name = "QuantizedConcatV2",
     .inputs = "values: N * T; axis: Tidx; input_mins: N * float32; input_maxes: N * float32",
     .outputs = "output: T; output_min: float32; output_max: float32",
     .attrs = "N: int >= 2; T: type; Tidx: {index} = int32",
     .infer = InferLayer,
     .cpu = ConcatCpu,
     .variant = kConcatV2},
    {.name = "QuantizedRelu",
     .inputs = "features: Tinput; min_features: float32; max_features: float32",
     .outputs = "activations: out_type; min_activations: float32; max_activations: float32",
     .attrs = "Tinput: {quantized}; out_type: {quantized} = quint8",
     .infer = InferSameRange,
     .cpu = ReluCpu,
     .variant = kNoCeiling},
    {.name = "QuantizedRelu6",
     .inputs = "features: Tinput; min_features: float32; max_features: float32",
     .outputs = "activations: out_type; min_activations: float32; max_activations: float32",
     .attrs = "Tinput: {quantized}; out_type: {quantized} = quint8",
     .infer = InferSameRange,
     .cpu = ReluCpu,
     .variant = kSix},
    {.name = "QuantizedReluX",
     .inputs = "features: Tinput; max_value: float32; min_features: float32; max_features: float32",
     .outputs = "activations: out_type; min_activations: float32; max_activations: float32",
     .attrs = "Tinput: {quantized}; out_type: {quantized} = quint8",
     .infer = InferSameRange,
     .cpu = ReluCpu,
     .variant = kGivenCeiling},
    {.name = "RequantizationRange",
     .inputs = "input: Tinput; input_min: float32; input_max: float32",
     .outputs = "output_min: float32; output_max: float32",
     .attrs = "Tinput: {quantized}",
     .infer = InferScalars,
     .cpu = UsedRangeCpu},
    {.name = "Requantize",
     .inputs = "input: Tinput; input_min: float32; input_max: float32; requested_output_min: float32; "
               "requested_output_max: float32",
     .outputs = "output: out_type; output_min: float32; output_max: float32",
     .attrs = "Tinput: {quantized}; out_type: {quantized}",
     .infer = InferSameRange,
     .cpu = RequantizeCpu},
    {.name = "QuantizeDownAndShrinkRange",
     .inputs = "input: Tinput; input_min: float32; input_max: float32",
     .outputs = "output: out_type; output_min: float32; output_max: float32",
     .attrs = "Tinput: {quantized}; out_type: {quantized}",
     .infer = InferSameRange,
     .cpu = RequantizeCpu},
};

}  // namespace

std::span<const OpDef> QuantizedLayerOps() { return kOps; }

}  // namespace tensorctl
