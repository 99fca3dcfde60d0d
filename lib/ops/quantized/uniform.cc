// Between floats and integers that have a scale and a zero point.
#include <cmath>

#include "lib/ops/op.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

void InferUniform(InferContext& c) {
  const int64_t axis = c.attrs().Int("quantization_axis");
  Require(axis >= -1 && (!c.shape(0).has_rank() || axis < c.shape(0).rank()),
          "quantization_axis is {}, but the input has shape {}", axis, c.shape(0));
  const Shape needed = axis == -1 ? Shape() : Shape{c.shape(0)[axis]};
  Require(Compatible(c.MergedShape(1, 2), needed), "scales has shape {}, but must have {}", c.shape(1), needed);
  ArithmeticOf(c.node());
  InferSameShape(c);
}

// TensorFlow rounds halves up.
Kernel UniformQuantizeCpu(const PrepareContext& c) {
  return [node = c.node(), rounds_away = ArithmeticOf(c.node()).has_value()](RunContext& r) {
    const Quantization quantization = UniformQuantization(node, r.input(1), r.input(2));
    const IntegerRange range{Saturated<int32_t>(node.attrs.Int("quantization_min_val")),
                             Saturated<int32_t>(node.attrs.Int("quantization_max_val"))};
    Tensor& out = r.output(0);
    Dispatch<kQuantized>(out.dtype(), [&]<class T>() {
      ForEachChannelRun(out.shape(), quantization, [&](int64_t first, int64_t count, int64_t channel) {
        const float scale = quantization.scale(channel);
        for (int64_t i = first; i < first + count; ++i) {
          const float x = r.input(0).data<float>()[i];
          const float steps = rounds_away ? std::round(x / scale) : std::floor(x * (1 / scale) + 0.5F);
          out.mutable_data<T>()[i] = static_cast<T>(QuantizeValue(steps, 1, quantization.zero_point(channel), range));
        }
      });
    });
  };
}

Kernel UniformDequantizeCpu(const PrepareContext& c) {
  return [node = c.node()](RunContext& r) {
    r.set_output(0, Dequantize(r.input(0), UniformQuantization(node, r.input(1), r.input(2))));
  };
}

Kernel QuantizeToIntegersCpu(const PrepareContext& c) {
  const IntegerParameters& parameters = IntegerParametersOf(c);
  const DType dtype = c.output(0).dtype;
  if (parameters.output.is_per_channel() || dtype == DType::kInt32)
    return [to = parameters.output, dtype](RunContext& r) { r.set_output(0, Quantize(r.input(0), to, dtype)); };
  return [scale = parameters.output.scale(), result = parameters.Result(dtype)](RunContext& r) {
    Tensor& out = r.output(0);
    ParallelFor(out.size(), 0.7, [&](int64_t begin, int64_t end) {
      cpu::QuantizeFloats(r.input(0).data<float>() + begin, scale, false, result, end - begin,
                          out.mutable_bytes() + begin * out.element_size());
    });
  };
}

Kernel DequantizeIntegersCpu(const PrepareContext& c) {
  const Quantization& from = IntegerParametersOf(c).inputs[0];
  if (from.is_per_channel()) return [from](RunContext& r) { r.set_output(0, Dequantize(r.input(0), from)); };
  return [scale = from.scale(), zero_point = from.zero_point()](RunContext& r) {
    float* const out = r.output(0).mutable_data<float>();
    Dispatch<DTypeSet{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32}>(r.input(0).dtype(), [&]<class T>() {
      ParallelFor(r.input(0).size(), 0.5, [=, in = r.input(0).data<T>()](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) out[i] = static_cast<float>(in[i] - zero_point) * scale;
      });
    });
  };
}

constexpr OpDef kOps[] = {
    {"UniformQuantize", "input: Tin; scales: float32; zero_points: int32", "output: Tout",
     "Tin: {float32}; Tout: {qint8, quint8, qint32}; quantization_axis: int = -1; quantization_min_val: int; "
     "quantization_max_val: int",
     InferUniform, UniformQuantizeCpu},
    {"UniformDequantize", "input: Tin; scales: float32; zero_points: int32", "output: Tout",
     "Tin: {qint8, quint8, qint32}; Tout: {float32}; quantization_axis: int = -1; quantization_min_val: int; "
     "quantization_max_val: int",
     InferUniform, UniformDequantizeCpu},
    {"@Quantize", "input: float32", "output: out_type", "out_type: {ints}", InferSameShape, QuantizeToIntegersCpu},
    {"@Dequantize", "input: T", "output: float32", "T: {ints}", InferSameShape, DequantizeIntegersCpu},
};

}  // namespace

std::span<const OpDef> UniformQuantizationOps() { return kOps; }

}  // namespace tensorctl
