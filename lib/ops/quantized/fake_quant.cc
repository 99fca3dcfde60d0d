// The FakeQuant ops of quantization-aware training, and their gradients. The order of the float32 operations is
// TensorFlow's, because it decides which quantized value a float gets.
#include "lib/ops/quantized/fake_quant.h"

#include <cmath>

#include "kernels/cpu/float_program.h"
#include "lib/base/cast.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

enum FakeQuantRange { kInAttributes, kInInputs, kPerChannel };

// The inputs before the bounds, which come last: the values, and before those a gradient op's gradients.
int CountValueInputs(const NodeContext& c) { return c.num_inputs() - (c.op().variant == kInAttributes ? 0 : 2); }

void InferFakeQuant(InferContext& c) {
  const int64_t bits = c.attrs().Int("num_bits");
  Require(bits >= 2 && bits <= 16, "num_bits is {}, but must be from 2 to 16", bits);
  Shape shape = c.MergedShape(0, CountValueInputs(c));
  if (c.op().variant == kInAttributes) {
    Require(c.attrs().Float("min") < c.attrs().Float("max"), "min is {}, but must be below max, which is {}",
            c.attrs().Float("min"), c.attrs().Float("max"));
  }
  for (int i = CountValueInputs(c); i < c.num_inputs(); ++i) {
    if (c.op().variant == kInInputs) {
      c.RequireScalar(i);
    } else {
      shape.Set(-1, MergeDims(shape[-1], c.ShapeOfRank(i, 1)[0], "the numbers of channels and of bounds"));
    }
  }
  c.set_shape(0, shape);
  for (int i = 1; i < c.num_outputs(); ++i) c.set_shape(i, c.op().variant == kInInputs ? Shape() : Shape{shape[-1]});
}

// Gives a run its ranges: one, or one per channel.
class NudgedRanges {
 public:
  explicit NudgedRanges(const NodeContext& c)
      : lowest_(c.attrs().Bool("narrow_range") ? 1 : 0),
        highest_(static_cast<float>((1 << c.attrs().Int("num_bits")) - 1)) {
    if (c.op().variant == kInAttributes)
      fixed_.emplace_back(c.attrs().Float("min"), c.attrs().Float("max"), lowest_, highest_);
  }

  std::vector<NudgedRange> Of(const RunContext& r) const {
    if (!fixed_.empty()) return fixed_;
    const std::span<const float> mins = r.input(r.num_inputs() - 2).values<float>();
    const std::span<const float> maxes = r.input(r.num_inputs() - 1).values<float>();
    std::vector<NudgedRange> ranges;
    ranges.reserve(mins.size());
    for (size_t i = 0; i < mins.size(); ++i) ranges.emplace_back(mins[i], maxes[i], lowest_, highest_);
    return ranges;
  }

 private:
  float lowest_;
  float highest_;
  std::vector<NudgedRange> fixed_;
};

Kernel FakeQuantCpu(const PrepareContext& c) {
  using enum FloatFunction;
  static constexpr float NudgedRange::*kParts[] = {&NudgedRange::max, &NudgedRange::min, &NudgedRange::scale,
                                                   &NudgedRange::zero, &NudgedRange::step};
  static constexpr float kHalf = 0.5F;
  // floor((max(min(x, max), min) - min) * scale - zero + 0.5) * step, of x, the parts and a half.
  const FloatProgram program = {{kMinimum, 0, 1}, {kMaximum, 7, 2}, {kSub, 8, 2}, {kMul, 9, 3},
                                {kSub, 10, 4},    {kAdd, 11, 6},    {kFloor, 12}, {kMul, 13, 5}};
  std::vector<Shape> shapes(std::size(kParts), c.op().variant == kPerChannel ? c.shape(1) : Shape());
  shapes.insert(shapes.begin(), c.shape(0));
  shapes.emplace_back();
  return [nudged = NudgedRanges(c), plan = cpu::FloatProgramPlan(program, c.shape(0), shapes)](RunContext& r) {
    const std::vector<NudgedRange> ranges = nudged.Of(r);
    std::vector<float> parts(std::size(kParts) * ranges.size());
    std::vector<const float*> inputs = {r.input(0).data<float>()};
    float* next = parts.data();
    for (const auto part : kParts) {
      inputs.push_back(next);
      for (const NudgedRange& range : ranges) *next++ = range.*part;
    }
    inputs.push_back(&kHalf);
    plan.Run(inputs, r.output(0).mutable_data<float>());
  };
}

// A value's gradient goes to the bound that clamped it, or else to the value. A range of [0, 0] clamps nothing.
Kernel FakeQuantGradientCpu(const PrepareContext& c) {
  return [nudged = NudgedRanges(c)](RunContext& r) {
    const std::vector<NudgedRange> ranges = nudged.Of(r);
    const auto* gradients = r.input(0).data<float>();
    const auto* in = r.input(1).data<float>();
    auto* out = r.output(0).mutable_data<float>();
    std::vector<double> of_bounds[2] = {std::vector<double>(ranges.size()), std::vector<double>(ranges.size())};
    for (int64_t i = 0; i < r.input(0).size(); ++i) {
      const size_t channel = i % ranges.size();
      const NudgedRange& range = ranges[channel];
      const bool clamps = range.step != 0;
      out[i] = gradients[i] * static_cast<float>(!clamps || (in[i] >= range.min && in[i] <= range.max));
      if (clamps && in[i] < range.min) of_bounds[0][channel] += gradients[i];
      if (clamps && in[i] > range.max) of_bounds[1][channel] += gradients[i];
    }
    for (int i = 1; i < r.num_outputs(); ++i) CastElements(Tensor::Vector(of_bounds[i - 1]), r.output(i));
  };
}

constexpr std::string_view kFixedRangeAttrs =
    "min: float = -6; max: float = 6; num_bits: int = 8; narrow_range: bool = false";
constexpr std::string_view kGivenRangeAttrs = "num_bits: int = 8; narrow_range: bool = false";

constexpr OpDef WithBounds(std::string_view name, FakeQuantRange range) {
  return {name,
          "inputs: float32; min: float32; max: float32",
          "outputs: float32",
          kGivenRangeAttrs,
          InferFakeQuant,
          FakeQuantCpu,
          0,
          range};
}

constexpr OpDef GradientWithBounds(std::string_view name, FakeQuantRange range) {
  return {name,
          "gradients: float32; inputs: float32; min: float32; max: float32",
          "backprops_wrt_input: float32; backprop_wrt_min: float32; backprop_wrt_max: float32",
          kGivenRangeAttrs,
          InferFakeQuant,
          FakeQuantGradientCpu,
          0,
          range};
}

constexpr OpDef kOps[] = {
    {"FakeQuantWithMinMaxArgs", "inputs: float32", "outputs: float32", kFixedRangeAttrs, InferFakeQuant, FakeQuantCpu,
     0, kInAttributes},
    {"FakeQuantWithMinMaxArgsGradient", "gradients: float32; inputs: float32", "backprops: float32", kFixedRangeAttrs,
     InferFakeQuant, FakeQuantGradientCpu, 0, kInAttributes},
    WithBounds("FakeQuantWithMinMaxVars", kInInputs),
    WithBounds("FakeQuantWithMinMaxVarsPerChannel", kPerChannel),
    GradientWithBounds("FakeQuantWithMinMaxVarsGradient", kInInputs),
    GradientWithBounds("FakeQuantWithMinMaxVarsPerChannelGradient", kPerChannel),
};

}  // namespace

std::span<const OpDef> FakeQuantOps() { return kOps; }

}  // namespace tensorctl
