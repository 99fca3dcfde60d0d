// Between floats and quantized integers, and the ops that imitate that round trip in floats. The
// order of the float32 operations is TensorFlow's, because it decides which quantized value a float gets.
#include <limits>

#include "lib/ops/op.h"
#include "lib/ops/quantized/range.h"

namespace tensorctl {
namespace {

constexpr int kWholeTensor = -1;

int AxisOf(const NodeContext& c) {
  const auto* axis = c.attrs().FindAs<int64_t>("axis");
  if (axis == nullptr || *axis == kWholeTensor) return kWholeTensor;
  Require(*axis >= 0 && *axis < (c.shape(0).has_rank() ? c.shape(0).rank() : kMaxRank),
          "axis is {}, but must be -1 or an axis of {}", *axis, c.shape(0));
  return static_cast<int>(*axis);
}

// Calls run(channel, begin, end) on runs of elements that share a position along `axis`.
void ForEachChannelRun(const Shape& shape, int axis, FunctionRef<void(int64_t, int64_t, int64_t)> run) {
  const int64_t inner = shape.size(axis + 1, shape.rank());
  const int64_t channels = axis == kWholeTensor ? 1 : shape[axis];
  ParallelFor(shape.size(), 4, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t stop = std::min(end, (begin / inner + 1) * inner);
      run(begin / inner % channels, begin, stop);
      begin = stop;
    }
  });
}

// Inputs 1 and 2, and any outputs after the first, hold a bound per channel.
void InferWithRange(InferContext& c) {
  const int axis = AxisOf(c);
  const Shape range = axis == kWholeTensor ? Shape() : Shape{c.shape(0)[axis]};
  const bool* given = c.attrs().FindAs<bool>("range_given");
  for (int i = 1; i < std::min(c.num_inputs(), 3) && (given == nullptr || *given); ++i) {
    Require(axis == kWholeTensor ? Compatible(c.shape(i).size(), 1) : Compatible(c.shape(i), range),
            "{} has shape {}, but must have {}", c.InputName(i), c.shape(i), range);
  }
  c.set_shape(0, c.shape(0));
  for (int i = 1; i < c.num_outputs(); ++i) c.set_shape(i, range);
}

enum class Mode { kMinCombined, kMinFirst, kScaled };

Mode ModeOf(const AttrMap& attrs) {
  const std::string& mode = attrs.String("mode");
  return mode == "SCALED" ? Mode::kScaled : mode == "MIN_FIRST" ? Mode::kMinFirst : Mode::kMinCombined;
}

// The largest factor that keeps [min, max] within the dtype's limits.
template <class T>
T SymmetricScale(T lowest, T highest, T min, T max) {
  constexpr T kUnlimited = std::numeric_limits<T>::max();
  return std::min(lowest * min > 0 ? lowest / min : kUnlimited, highest * max > 0 ? highest / max : kUnlimited);
}

// std::round, without the call into the C library.
float Rounded(float x) {
  return std::abs(x) < 0x1p23F ? static_cast<float>(static_cast<int32_t>(x + std::copysign(0x1.fffffep-2F, x))) : x;
}

struct Quantizer {
  Mode mode;
  QuantizedLimits limits;
  bool to_even;
  float min = 0;
  float max = 0;
  float scale = 0;

  void SetRange(float given_min, float given_max, float least_width, bool narrow) {
    Require(!(given_max < given_min), "the range [{}, {}] is backwards", given_min, given_max);
    min = std::min(0.0F, given_min);
    max = std::max({0.0F, given_max, min + std::max({1.0F, std::abs(given_min), std::abs(given_max)}) * least_width});
    scale = max == min ? 0 : static_cast<float>(limits.steps() / (max - min));
    if (mode != Mode::kScaled) return;
    const auto lowest = static_cast<float>(limits.lowest + (narrow ? 1 : 0));
    const auto highest = static_cast<float>(limits.highest);
    scale = SymmetricScale(lowest, highest, min, max);
    min = lowest / scale;
    max = highest / scale;
  }

  int64_t Quantize(float x) const {
    const auto lowest = static_cast<float>(limits.lowest);
    if (mode == Mode::kMinFirst) return limits.Clamped(Rounded(x * scale) - (Rounded(min * scale) - lowest));
    x = std::max(std::min(x, max), min);
    if (mode == Mode::kScaled) return limits.Clamped(to_even ? std::rint(x * scale) : Rounded(x * scale));
    return limits.Clamped(lowest < 0 ? Rounded((x - min) * scale + lowest) : (x - min) * scale + 0.5F);
  }
};

Kernel QuantizeCpu(const PrepareContext& c) {
  const Quantizer blank{ModeOf(c.attrs()), QuantizedLimits(c.output(0).dtype),
                        c.attrs().String("round_mode") == "HALF_TO_EVEN"};
  Require(!blank.to_even || blank.mode == Mode::kScaled, "round_mode HALF_TO_EVEN needs mode SCALED");
  return [blank, axis = AxisOf(c), narrow = c.attrs().Bool("narrow_range"),
          least_width = c.attrs().Float("ensure_minimum_range")](RunContext& r) {
    std::vector<Quantizer> quantizers(r.input(1).size(), blank);
    for (size_t i = 0; i < quantizers.size(); ++i) {
      quantizers[i].SetRange(r.input(1).data<float>()[i], r.input(2).data<float>()[i], least_width, narrow);
      r.output(1).mutable_data<float>()[i] = quantizers[i].min;
      r.output(2).mutable_data<float>()[i] = quantizers[i].max;
    }
    const auto* in = r.input(0).data<float>();
    Tensor& out = r.output(0);
    ForEachChannelRun(out.shape(), axis, [&](int64_t channel, int64_t begin, int64_t end) {
      const Quantizer quantizer = quantizers[channel];
      Dispatch<kQuantized>(out.dtype(), [&]<class T>() {
        std::transform(in + begin, in + end, out.mutable_data<T>() + begin,
                       [&](float x) { return static_cast<T>(quantizer.Quantize(x)); });
      });
    });
  };
}

// value = (quantized + shift) * step + offset.
struct Dequantizer {
  float shift = 0;
  float step = 0;
  float offset = 0;

  Dequantizer(Mode mode, const QuantizedLimits& limits, bool narrow, float min, float max) {
    const auto lowest = static_cast<float>(limits.lowest);
    step = static_cast<float>((max - min) / limits.steps());
    if (mode == Mode::kScaled) {
      step = max / static_cast<float>(limits.highest);
      if (lowest < 0) step = std::max(step, min / (lowest + (narrow ? 1.0F : 0.0F)));
    } else if (std::abs(step) < std::numeric_limits<float>::min()) {
      // Exporters write [0, FLT_MIN] for a tensor of zeros. TensorFlow flushes the step to 0 and divides by it.
      step = 0;
      offset = min;
    } else if (mode == Mode::kMinFirst) {
      offset = std::round(min / step) * step - lowest * step;
    } else {
      shift = -lowest;
      offset = min;
    }
  }
};

Kernel DequantizeCpu(const PrepareContext& c) {
  return [mode = ModeOf(c.attrs()), axis = AxisOf(c), narrow = c.attrs().Bool("narrow_range")](RunContext& r) {
    const Tensor& in = r.input(0);
    std::vector<Dequantizer> lines;
    lines.reserve(r.input(1).size());
    for (int64_t i = 0; i < r.input(1).size(); ++i) {
      lines.emplace_back(mode, QuantizedLimits(in.dtype()), narrow, r.input(1).data<float>()[i],
                         r.input(2).data<float>()[i]);
    }
    auto* out = r.output(0).mutable_data<float>();
    ForEachChannelRun(in.shape(), axis, [&](int64_t channel, int64_t begin, int64_t end) {
      Dispatch<kQuantized>(in.dtype(), [&]<class T>() {
        const Dequantizer line = lines[channel];
        const T* __restrict from = in.data<T>();
        float* __restrict to = out;
        for (int64_t i = begin; i < end; ++i)
          to[i] = (static_cast<float>(from[i]) + line.shift) * line.step + line.offset;
      });
    });
  };
}

// QuantizeAndDequantize: symmetric quantization, over a range that is given or is that of the data.
struct RoundTrip {
  int axis;
  int64_t bits;
  bool is_signed;
  bool narrow;
  bool to_even;
  bool range_given;

  template <class T>
  void Apply(const Tensor& input, std::vector<T> mins, std::vector<T> maxes, T* out) const {
    Require(bits > 0 && bits < (is_signed ? 62 : 63), "num_bits is {}, but must be from 1 to {}", bits,
            is_signed ? 61 : 62);
    const T* in = input.data<T>();
    if (!range_given) {
      const int64_t inner = input.shape().size(axis + 1, input.rank());
      mins.assign(axis == kWholeTensor ? 1 : input.dim(axis), std::numeric_limits<T>::max());
      maxes.assign(mins.size(), std::numeric_limits<T>::lowest());
      for (int64_t first = 0, run = 0; first < input.size(); first += inner, ++run) {
        const auto [least, most] = std::minmax_element(in + first, in + first + inner);
        mins[run % mins.size()] = std::min(mins[run % mins.size()], *least);
        maxes[run % mins.size()] = std::max(maxes[run % mins.size()], *most);
      }
    }
    const auto highest = static_cast<T>((int64_t{1} << (is_signed ? bits - 1 : bits)) - 1);
    const T lowest = is_signed ? -highest - (narrow ? 0 : 1) : 0;
    ForEachChannelRun(input.shape(), axis, [&](int64_t channel, int64_t begin, int64_t end) {
      const T min = mins[channel];
      const T max = maxes[channel];
      Require(!(min > max), "the range [{}, {}] is backwards", min, max);
      const T scale = SymmetricScale(lowest, highest, min, max);
      const T step = scale < SymmetricScale<T>(0, highest, min, max) ? min / lowest : max / highest;
      for (int64_t i = begin; i < end; ++i) {
        const T x = (range_given ? std::max(std::min(in[i], highest * step), lowest * step) : in[i]) * scale;
        out[i] = (to_even ? std::rint(x) : std::floor(x + T{0.5})) * step;
      }
    });
  }
};

Kernel RoundTripCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  const bool is_first_version = c.num_inputs() == 1;
  const auto* rounding = attrs.FindAs<std::string>("round_mode");
  const RoundTrip trip{.axis = AxisOf(c),
                       .bits = c.num_inputs() > 3 ? c.Int(3) : attrs.Int("num_bits"),
                       .is_signed = attrs.Bool("signed_input"),
                       .narrow = !is_first_version && attrs.Bool("narrow_range"),
                       .to_even = rounding == nullptr || *rounding == "HALF_TO_EVEN",
                       .range_given = attrs.Bool("range_given")};
  const float min = is_first_version ? attrs.Float("input_min") : 0;
  const float max = is_first_version ? attrs.Float("input_max") : 0;
  return [=](RunContext& r) {
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      const auto bounds = [&](int i, float fixed) {
        if (is_first_version) return std::vector<T>{fixed};
        return std::vector<T>(r.input(i).data<T>(), r.input(i).data<T>() + r.input(i).size());
      };
      trip.Apply(r.input(0), bounds(1, min), bounds(2, max), r.output(0).mutable_data<T>());
    });
  };
}

void InferRoundTripGradient(InferContext& c) {
  const int axis = AxisOf(c);
  const Shape shape = c.MergedShape(0, 2);
  const Shape range = axis == kWholeTensor ? Shape() : Shape{shape[axis]};
  for (int i = 2; i < 4; ++i)
    Require(Compatible(c.shape(i), range), "{} has shape {}, but must have {}", c.InputName(i), c.shape(i), range);
  c.set_shape(0, shape);
  for (int i = 1; i < 3; ++i) c.set_shape(i, range);
}

// The gradient gets through where the input is in range. The bounds get none.
Kernel RoundTripGradientCpu(const PrepareContext& c) {
  return [axis = AxisOf(c)](RunContext& r) {
    for (int i = 1; i < 3; ++i) ClearElements(r.output(i));
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      const auto in = [&](int i) { return r.input(i).data<T>(); };
      T* out = r.output(0).mutable_data<T>();
      ForEachChannelRun(r.input(0).shape(), axis, [&](int64_t channel, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          out[i] = in(0)[i] * static_cast<T>(in(1)[i] >= in(2)[channel] && in(1)[i] <= in(3)[channel]);
      });
    });
  };
}

constexpr OpDef kOps[] = {
    {.name = "QuantizeV2",
     .inputs = "input: float32; min_range: float32; max_range: float32",
     .outputs = "output: T; output_min: float32; output_max: float32",
     .attrs = "T: {quantized}; mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'; round_mode: "
              "{'HALF_AWAY_FROM_ZERO', 'HALF_TO_EVEN'} = 'HALF_AWAY_FROM_ZERO'; narrow_range: bool = false; axis: int "
              "= -1; ensure_minimum_range: float = 0.01",
     .infer = InferWithRange,
     .cpu = QuantizeCpu},
    {.name = "Dequantize",
     .inputs = "input: T; min_range: float32; max_range: float32",
     .outputs = "output: dtype",
     .attrs = "T: {quantized}; mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'; narrow_range: bool = "
              "false; axis: int = -1; dtype: {bfloat16, float32} = float32",
     .infer = InferWithRange,
     .cpu = DequantizeCpu,
     .traits = kWidensHalves},
    {.name = "QuantizeAndDequantize",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "signed_input: bool = true; num_bits: int = 8; range_given: bool = false; input_min: float = 0; "
              "input_max: float = 0; T: {floats}",
     .infer = InferWithRange,
     .cpu = RoundTripCpu,
     .traits = kWidensHalves},
    {.name = "QuantizeAndDequantizeV2",
     .inputs = "input: T; input_min: T; input_max: T",
     .outputs = "output: T",
     .attrs = "signed_input: bool = true; num_bits: int = 8; range_given: bool = false; T: {floats}; round_mode: "
              "{'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN'; narrow_range: bool = false; axis: int = -1",
     .infer = InferWithRange,
     .cpu = RoundTripCpu,
     .traits = kWidensHalves},
    {.name = "QuantizeAndDequantizeV3",
     .inputs = "input: T; input_min: T; input_max: T; num_bits: int32",
     .outputs = "output: T",
     .attrs =
         "signed_input: bool = true; range_given: bool = true; T: {floats}; narrow_range: bool = false; axis: int = -1",
     .infer = InferWithRange,
     .cpu = RoundTripCpu,
     .traits = kWidensHalves},
    {.name = "QuantizeAndDequantizeV4",
     .inputs = "input: T; input_min: T; input_max: T",
     .outputs = "output: T",
     .attrs = "signed_input: bool = true; num_bits: int = 8; range_given: bool = false; T: {floats}; round_mode: "
              "{'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN'; narrow_range: bool = false; axis: int = -1",
     .infer = InferWithRange,
     .cpu = RoundTripCpu,
     .traits = kWidensHalves},
    {.name = "QuantizeAndDequantizeV4Grad",
     .inputs = "gradients: T; input: T; input_min: T; input_max: T",
     .outputs = "input_backprop: T; input_min_backprop: T; input_max_backprop: T",
     .attrs = "T: {floats}; axis: int = -1",
     .infer = InferRoundTripGradient,
     .cpu = RoundTripGradientCpu,
     .traits = kWidensHalves},
};

}  // namespace

std::span<const OpDef> QuantizationOps() { return kOps; }

}  // namespace tensorctl
