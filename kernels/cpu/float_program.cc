#include "kernels/cpu/float_program.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kBlock = BlockProgram::kBlockFloats / 2;  // Inputs have buffers too.
constexpr int64_t kLongestRepeat = 2 * kBlock;
// An input's buffer holds a block that starts anywhere in a repeat, and keeps the buffers off one cache set.
constexpr int64_t kBufferFloats = kBlock + kLongestRepeat + kMostLanes;

// The elements [first, first + count) of a broadcast input, copied to `buffer` unless they are one run.
FloatOperand Spread(const BroadcastPlan& plan, const float* input, int64_t first, int64_t count, float* buffer) {
  FloatOperand operand{buffer};
  plan.ForEachRun(first, first + count, [&](int64_t at, int64_t length, const int64_t* offset) {
    if (length == count) {
      operand = {input + *offset, 0, plan.last_stride(0) == 0};
    } else if (plan.last_stride(0) == 0) {
      std::fill_n(buffer + at - first, length, input[*offset]);
    } else {
      std::copy_n(input + *offset, length, buffer + at - first);
    }
  });
  return operand;
}

}  // namespace

FloatProgramPlan::FloatProgramPlan(FloatProgram program, const Shape& output, std::span<const Shape> inputs)
    : program_(std::move(program), static_cast<int>(inputs.size())), size_(output.size()) {
  for (const Shape& shape : inputs) {
    Input& input = inputs_.emplace_back(Input{shape.size()});
    if (input.size == size_ || input.size == 1) continue;
    BroadcastPlan spread(output, {&shape, 1});
    input.repeats = input.size <= kLongestRepeat && spread.dims().size() == 2 && spread.last_stride(0) == 1;
    if (!input.repeats) input.spread = std::move(spread);
  }
}

void FloatProgramPlan::Run(std::span<const float* const> inputs, float* out) const {
  ParallelFor(CeilDiv(size_, kBlock), kBlock * program_.CyclesPerElement(), [&](int64_t begin, int64_t end) {
    RunRange(begin * kBlock, std::min(end * kBlock, size_), inputs, out);
  });
}

void FloatProgramPlan::RunRange(int64_t begin, int64_t end, std::span<const float* const> inputs, float* out) const {
  const Scratch scratch(std::ssize(inputs) * kBufferFloats + program_.RoomFloats(kBlock));
  const auto buffer = [&](size_t input) { return scratch.data() + input * kBufferFloats; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i].repeats) continue;
    const int64_t needed = std::min(kBlock, end - begin) + inputs_[i].size - 1;
    std::copy_n(inputs[i], inputs_[i].size, buffer(i));
    for (int64_t filled = inputs_[i].size; filled < needed; filled *= 2) {
      std::copy_n(buffer(i), std::min(filled, needed - filled), buffer(i) + filled);
    }
  }
  FloatOperand operands[BlockProgram::kMostValues];
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Input& input = inputs_[i];
      if (input.spread) {
        operands[i] = Spread(*input.spread, inputs[i], first, count, buffer(i));
      } else if (input.repeats) {
        operands[i] = {buffer(i) + first % input.size};
      } else {
        operands[i] = input.size == size_ ? FloatOperand{inputs[i] + first} : FloatOperand{inputs[i], 0, true};
      }
    }
    program_.Run({operands, inputs.size()}, {out + first, count, 1, count}, buffer(inputs.size()));
  }
}

}  // namespace tensorctl::cpu
