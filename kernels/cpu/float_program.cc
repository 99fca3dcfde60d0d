#include "kernels/cpu/float_program.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/functions.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

// Floats. A dozen values of this length fit in L1.
constexpr int64_t kBlock = 512;
constexpr int64_t kLongestRepeat = kBlock;
// A value's buffer holds a block that starts anywhere in a repeat, and keeps the buffers off one cache set.
constexpr int64_t kBufferFloats = kBlock + kLongestRepeat + kMostLanes;

double CyclesPerElement(const FloatProgram& program) {
  double cycles = 0.2;
  for (const FloatInstruction& instruction : program) cycles += IsBinary(instruction.function) ? 0.1 : 0.4;
  return cycles;
}

}  // namespace

FloatProgramPlan::FloatProgramPlan(FloatProgram program, const Shape& output, std::span<const Shape> inputs)
    : program_(std::move(program)), size_(output.size()) {
  for (const Shape& shape : inputs) {
    Input& input = inputs_.emplace_back(Input{shape.size()});
    if (input.size == size_) continue;
    BroadcastPlan spread(output, {&shape, 1});
    input.repeats =
        input.size == 1 || (input.size <= kLongestRepeat && spread.dims().size() == 2 && spread.last_stride(0) == 1);
    if (!input.repeats) input.spread = std::move(spread);
  }
}

void FloatProgramPlan::Run(std::span<const float* const> inputs, float* out) const {
  ParallelFor(CeilDiv(size_, kBlock), kBlock * CyclesPerElement(program_), [&](int64_t begin, int64_t end) {
    RunRange(begin * kBlock, std::min(end * kBlock, size_), inputs, out);
  });
}

void FloatProgramPlan::RunRange(int64_t begin, int64_t end, std::span<const float* const> inputs, float* out) const {
  const Scratch scratch(kMostValues * kBufferFloats);
  const auto buffer = [&](size_t value) { return scratch.data() + value * kBufferFloats; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i].repeats) continue;
    const int64_t needed = std::min(kBlock, end - begin) + inputs_[i].size - 1;
    std::copy_n(inputs[i], inputs_[i].size, buffer(i));
    for (int64_t filled = inputs_[i].size; filled < needed; filled *= 2) {
      std::copy_n(buffer(i), std::min(filled, needed - filled), buffer(i) + filled);
    }
  }
  const float* values[kMostValues];
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Input& input = inputs_[i];
      if (!input.spread) {
        values[i] = input.repeats ? buffer(i) + first % input.size : inputs[i] + first;
        continue;
      }
      values[i] = buffer(i);
      input.spread->ForEachRun(first, first + count, [&](int64_t at, int64_t length, const int64_t* offset) {
        const float* from = inputs[i] + *offset;
        if (input.spread->last_stride(0) == 0) {
          std::fill_n(buffer(i) + at - first, length, *from);
        } else if (length == count) {
          values[i] = from;
        } else {
          std::copy_n(from, length, buffer(i) + at - first);
        }
      });
    }
    size_t value = inputs.size();
    for (const FloatInstruction& instruction : program_) {
      float* result = &instruction == &program_.back() ? out + first : buffer(value);
      Apply(instruction.function, {values[instruction.first], 0, values[instruction.second], 0, result, 0, 1, count});
      values[value++] = result;
    }
  }
}

}  // namespace tensorctl::cpu
