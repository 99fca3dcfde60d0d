#include "kernels/cpu/block_program.h"

#include <algorithm>

#include "kernels/cpu/simd/rows.h"

namespace tensorctl::cpu {
namespace {

// Where every argument has one value for each row, those values are a row themselves if they adjoin.
FloatRows OncePerRow(FloatRows call, int arity) {
  const std::span operands(call.operands, arity);
  const bool adjoin = call.out_stride == 1 && std::ranges::all_of(operands, [](const FloatOperand& operand) {
                        return operand.row_stride <= 1;
                      });
  call.columns = 1;
  if (!adjoin) return call;
  for (FloatOperand& operand : operands) operand = {operand.data, 0, operand.row_stride == 0};
  std::swap(call.rows, call.columns);
  return call;
}

}  // namespace

BlockProgram::BlockProgram(FloatProgram program, int inputs) : program_(std::move(program)), inputs_(inputs) {
  std::vector<int> last_reads(program_.size());
  for (int i = 0; i < std::ssize(program_); ++i) {
    for (int k = 0; k < ArityOf(program_[i].function); ++k) {
      if (const int value = program_[i].argument(k); value >= inputs) last_reads[value - inputs] = i;
    }
  }
  std::vector<int> busy_until;  // By buffer.
  for (int i = 0; i + 1 < std::ssize(program_); ++i) {
    const auto buffer = std::ranges::find_if(busy_until, [&](int end) { return end < i; }) - busy_until.begin();
    if (buffer == std::ssize(busy_until)) busy_until.emplace_back();
    busy_until[buffer] = last_reads[i];
    buffers_.push_back(static_cast<int>(buffer));
  }
  buffer_count_ = static_cast<int>(busy_until.size());
}

double BlockProgram::CyclesPerElement() const {
  double cycles = 0.2;
  for (const FloatInstruction& instruction : program_) {
    const bool is_long = FloatFunction::kExp <= instruction.function && instruction.function < FloatFunction::kAdd;
    cycles += is_long || instruction.function == FloatFunction::kPow ? 0.6 : 0.12;
  }
  return cycles;
}

// Whole cache lines, and one more to keep the buffers off one cache set.
int64_t BlockProgram::BufferFloats(int64_t columns) {
  return (std::max(kBlockFloats, columns) / kMostLanes + 2) * kMostLanes;
}

void BlockProgram::Run(std::span<const FloatOperand> inputs, const Block& block, float* room) const {
  FloatOperand values[kMostValues];
  std::ranges::copy(inputs, values);
  const int64_t step = block.rows == 1 ? 1 : std::max<int64_t>(kBlockFloats / block.columns, 1);
  for (int64_t row = 0; row < block.rows; row += step) {
    for (int i = 0; row > 0 && i < inputs_; ++i) values[i].data += step * values[i].row_stride;
    RunBlock(values,
             {block.out + row * block.out_stride, block.out_stride, std::min(step, block.rows - row), block.columns},
             room);
  }
}

void BlockProgram::RunBlock(FloatOperand* values, const Block& block, float* room) const {
  for (size_t i = 0; i < program_.size(); ++i) {
    const FloatFunction function = program_[i].function;
    const int arity = ArityOf(function);
    FloatRows call{.out = block.out, .out_stride = block.out_stride, .rows = block.rows, .columns = block.columns};
    bool is_per_row = true;
    for (int k = 0; k < arity; ++k) {
      call.operands[k] = values[program_[i].argument(k)];
      is_per_row &= call.operands[k].is_per_row || IsRowReduction(function);
    }
    if (i + 1 < program_.size()) {
      call.out = room + buffers_[i] * BufferFloats(block.columns);
      call.out_stride = is_per_row ? 1 : block.columns;
    }
    if (IsRowReduction(function)) {
      ReduceRows(function, call);
    } else {
      Apply(function, is_per_row ? OncePerRow(call, arity) : call);
    }
    values[inputs_ + i] = {call.out, call.out_stride, is_per_row};
  }
}

}  // namespace tensorctl::cpu
