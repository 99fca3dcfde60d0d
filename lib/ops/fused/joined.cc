#include "lib/ops/fused/joined.h"

#include "kernels/cpu/strided_copy.h"
#include "lib/ops/fused/constant_filter.h"

namespace tensorctl {
namespace {

const JoinedParameters& JoinOf(const NodeContext& c) { return *c.node().ParametersAs<JoinedParameters>(); }

void InferJoined(InferContext& c) { c.set_shape(0, JoinOf(c).shape); }

Kernel JoinedCpu(const PrepareContext& c) {
  const int64_t width = JoinOf(c).shape[-1];
  std::vector<Kernel> writers;
  int input = 0;
  int64_t first = 0;
  for (const JoinedParameters::Piece& piece : JoinOf(c).pieces) {
    if (piece.fused) {
      const auto prepare = piece.is_transposed ? cpu::PrepareTransposedConvolution : cpu::PrepareConvolution;
      writers.emplace_back([=, convolve = prepare(piece.shape, ConstantFilter(c, input + 1, piece.fused.get())),
                            fused = piece.fused](RunContext& r) {
        convolve(r.input(input).Aligned().data<float>(),
                 {r.output(0).mutable_data<float>() + first, width, &fused->epilogue});
      });
    } else {
      const Shape block = {JoinOf(c).shape.size() / width, piece.channels};
      writers.emplace_back([input, copy = cpu::StridedCopy(block, cpu::Layout::Dense(block), {first, {width, 1}})](
                               RunContext& r) { copy.Run(r.input(input).Aligned(), r.output(0)); });
    }
    input += piece.fused ? 2 : 1;
    first += piece.channels;
  }
  return [writers = std::move(writers)](RunContext& r) {
    for (const Kernel& write : writers) write(r);
  };
}

double JoinedFlops(const PrepareContext& c) {
  double flops = 0;
  for (const JoinedParameters::Piece& piece : JoinOf(c).pieces) flops += piece.fused ? piece.shape.flops() : 0;
  return flops;
}

constexpr OpDef kOps[] = {
    {"@JoinedConvs", "inputs: N * float32", "output: float32", "N: int >= 1", InferJoined, JoinedCpu, kReadsUnaligned,
     0, JoinedFlops},
};

}  // namespace

std::string JoinedParameters::Describe() const {
  std::string text;
  for (const Piece& piece : pieces)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", piece.channels,
                        piece.fused ? piece.fused->Describe() : "copied");
  return text;
}

std::span<const OpDef> JoinedOps() { return kOps; }

}  // namespace tensorctl
