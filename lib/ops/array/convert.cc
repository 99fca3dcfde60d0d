// Ops that give a tensor another dtype, and the check for numbers that are not finite.
#include <cmath>
#include <cstring>

#include "lib/base/cast.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

void InferCast(InferContext& c) {
  InferSameShape(c);
  TensorInfo& output = c.output(0);
  output.elements = c.input(0).elements;
  for (std::optional<int64_t>& element : output.elements) {
    if (element && output.dtype == DType::kInt32) element = static_cast<int32_t>(*element);
  }
}

// 0 for a type that is not floating-point.
int FractionBits(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) return 52;
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return 23;
  return dtype == DType::kFloat16 ? 10 : dtype == DType::kBFloat16 ? 7 : 0;
}

template <class Float, class Bits>
void ClearLowBits(Tensor& tensor, int count) {
  auto* values = reinterpret_cast<Float*>(tensor.mutable_bytes());
  for (size_t i = 0; i < tensor.byte_size() / sizeof(Float); ++i) {
    if (!std::isnan(values[i])) values[i] = std::bit_cast<Float>(std::bit_cast<Bits>(values[i]) >> count << count);
  }
}

Kernel CastCpu(const PrepareContext& c) {
  const int from_bits = FractionBits(c.dtype(0));
  const int to_bits = FractionBits(c.output(0).dtype);
  if (!c.attrs().Bool("Truncate") || to_bits == 0 || from_bits <= to_bits || kHalves.contains(c.dtype(0))) {
    return [](RunContext& r) { CastElements(r.input(0), r.output(0)); };
  }
  const auto clear = from_bits == 23 ? &ClearLowBits<float, uint32_t> : &ClearLowBits<double, uint64_t>;
  return [clear, count = from_bits - to_bits](RunContext& r) {
    Tensor truncated = r.input(0).Clone();
    clear(truncated, count);
    CastElements(truncated, r.output(0));
  };
}

void InferBitcast(InferContext& c) {
  const auto from = static_cast<int64_t>(SizeOf(c.dtype(0)));
  const auto to = static_cast<int64_t>(SizeOf(c.output(0).dtype));
  Shape shape = c.shape(0);
  if (from > to) shape.Append(from / to);
  if (from < to) {
    Require(shape.rank() != 0 && Compatible(shape[-1], to / from),
            "input has shape {}, but its last dimension must be {} to make {} from {}", shape, to / from,
            c.output(0).dtype, c.dtype(0));
    shape.Erase(-1);
  }
  c.set_shape(0, shape);
}

Kernel BitcastCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { std::memcpy(r.output(0).mutable_bytes(), r.input(0).bytes(), r.input(0).byte_size()); };
}

Kernel CheckNumericsCpu(const PrepareContext& c) {
  return [message = c.attrs().String("message")](RunContext& r) {
    Dispatch<kFloats>(r.input(0).dtype(), [&]<class T>() {
      const std::span<const T> values = r.input(0).values<T>();
      const auto bad = std::ranges::find_if(values, [](T x) { return !std::isfinite(x); });
      if (bad != values.end())
        Fail("{}: element {} is {}", message, bad - values.begin(),
             std::isnan(*bad) ? "NaN"
             : *bad > 0       ? "Inf"
                              : "-Inf");
    });
    r.set_output(0, r.Take(0));
  };
}

constexpr OpDef kOps[] = {
    {"Cast", "x: SrcT", "y: DstT", "SrcT: type; DstT: type; Truncate: bool = false", InferCast, CastCpu},
    {"Bitcast", "input: T", "output: type", "T: {number, bool}; type: {number, bool}", InferBitcast, BitcastCpu},
    {"CheckNumerics", "tensor: T", "output: T", "T: {floats}; message: string", InferSameShape, CheckNumericsCpu,
     kWidensHalves},
    OpDef{"CheckNumericsV2", "tensor: T", "output: T", "T: {floats}; message: string", InferSameShape, CheckNumericsCpu,
          kWidensHalves}
        .AliasOf("CheckNumerics"),
};

}  // namespace

std::span<const OpDef> ConvertOps() { return kOps; }

}  // namespace tensorctl
