// Integer ops of one or two tensors, element by element. See integer.h.
#include <array>
#include <cstring>

#include "kernels/common/broadcast.h"
#include "kernels/cpu/simd/bytes.h"
#include "lib/ops/op.h"
#include "lib/ops/quantized/integer.h"

namespace tensorctl {
namespace {

Kernel TableLookupCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Tensor& x = r.input(0);
    const Tensor& table = r.input(1);
    Tensor& out = r.output(0);
    ParallelFor(x.size(), 0.7, [&](int64_t begin, int64_t end) {
      if (x.element_size() == 1 && out.element_size() == 1)
        return cpu::LookUpBytes(x.bytes() + begin, table.bytes(), end - begin, out.mutable_bytes() + begin);
      Dispatch<DTypeSet{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32}>(out.dtype(), [&]<class T>() {
        const auto look_up = [&, entries = table.data<T>(), to = out.mutable_data<T>()](const auto* indexes) {
          for (int64_t i = begin; i < end; ++i) to[i] = entries[indexes[i]];
        };
        x.element_size() == 1 ? look_up(x.data<uint8_t>()) : look_up(x.data<uint16_t>());
      });
    });
  };
}

// A sum's operands are first brought to one scale, with as many more bits as int32 has room for.
cpu::QuantizedBinaryPlan PlanIntegerBinary(const IntegerParameters& parameters, DType dtype) {
  using enum cpu::QuantizedBinary;
  const double a = parameters.inputs[0].scale();
  const double b = parameters.inputs[1].scale();
  const double out = parameters.output.scale();
  cpu::QuantizedBinaryPlan plan{.zero_points = {parameters.inputs[0].zero_point(), parameters.inputs[1].zero_point()},
                                .result = parameters.Result(dtype)};
  if (parameters.arithmetic == Arithmetic::kMul || parameters.arithmetic == Arithmetic::kPrelu) {
    plan.op = parameters.arithmetic == Arithmetic::kMul ? kMul : kPrelu;
    plan.first = Multiplier::Of(a / out);
    plan.last = Multiplier::Of(a * b / out);
    return plan;
  }
  const bool is_squared = parameters.arithmetic == Arithmetic::kSquaredDifference;
  const bool is_wide = dtype == DType::kInt16;
  plan.op = is_squared ? kSquaredDifference : parameters.factor < 0 ? kSub : kAdd;
  plan.headroom = is_squared ? (is_wide ? 0 : 7) : (is_wide ? 15 : 20);
  const double common = 2.0 * std::max(a, b);
  const double unit = std::ldexp(common, -plan.headroom);
  plan.first = Multiplier::Of(a / common);
  plan.second = Multiplier::Of(b / common);
  plan.last = Multiplier::Of((is_squared ? unit * unit : unit) / out);
  return plan;
}

// An operand that is broadcast is spelt out, a piece at a time.
const std::byte* PieceOfOperand(const BroadcastPlan& plan, int operand, const Tensor& tensor, int64_t begin,
                                int64_t end, std::byte* room) {
  const size_t size = tensor.element_size();
  if (tensor.size() == plan.size()) return tensor.bytes() + begin * size;
  plan.ForEachRun(begin, end, [&](int64_t first, int64_t count, const int64_t* offsets) {
    const std::byte* from = tensor.bytes() + offsets[operand] * size;
    std::byte* to = room + (first - begin) * size;
    if (plan.last_stride(operand) != 0) {
      std::memcpy(to, from, count * size);
    } else if (size == 1) {
      std::fill_n(to, count, *from);
    } else {
      std::fill_n(reinterpret_cast<int16_t*>(to), count, tensor.data<int16_t>()[offsets[operand]]);
    }
  });
  return room;
}

Kernel IntegerBinaryCpu(const PrepareContext& c) {
  return [plan = PlanIntegerBinary(IntegerParametersOf(c), c.dtype(0)),
          broadcast = BroadcastPlan(c.output(0).shape, std::array{c.shape(0), c.shape(1)})](RunContext& r) {
    constexpr int64_t kPiece = 2048;
    Tensor& out = r.output(0);
    ParallelFor(CeilDiv(out.size(), kPiece), kPiece, [&](int64_t first, int64_t last) {
      alignas(64) std::byte room[2][kPiece * sizeof(int16_t)];
      for (int64_t begin = first * kPiece; begin < last * kPiece; begin += kPiece) {
        const int64_t end = std::min(begin + kPiece, out.size());
        cpu::CombineQuantized(plan, PieceOfOperand(broadcast, 0, r.input(0), begin, end, room[0]),
                              PieceOfOperand(broadcast, 1, r.input(1), begin, end, room[1]), end - begin,
                              out.mutable_bytes() + begin * out.element_size());
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"@Lookup", "input: T; table: U", "output: U", "T: {int8, uint8, int16}; U: {ints}", InferSameShape,
     TableLookupCpu},
    {"@IntegerBinary", "x: T; y: T", "z: T", "T: {int8, uint8, int16}", InferBroadcast, IntegerBinaryCpu},
};

}  // namespace

std::span<const OpDef> IntegerElementwiseOps() { return kOps; }

}  // namespace tensorctl
