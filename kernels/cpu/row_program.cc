#include "kernels/cpu/row_program.h"

#include "kernels/cpu/scratch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

std::vector<Shape> WithoutLastAxes(std::span<const Shape> shapes) {
  std::vector<Shape> leading;
  for (const Shape& shape : shapes) leading.push_back(shape.rank() > 0 ? shape.Slice(0, -1) : shape);
  return leading;
}

}  // namespace

RowProgramPlan::RowProgramPlan(FloatProgram program, const Shape& whole, std::span<const Shape> inputs,
                               int64_t output_columns)
    : program_(std::move(program), static_cast<int>(inputs.size())),
      rows_(whole.Slice(0, -1), WithoutLastAxes(inputs)),
      columns_(whole[-1]),
      output_columns_(output_columns) {
  for (const Shape& shape : inputs) input_columns_.push_back(shape.rank() > 0 ? shape[-1] : 1);
}

void RowProgramPlan::Run(std::span<const float* const> inputs, float* out) const {
  ParallelFor(rows_.size(), static_cast<double>(columns_) * program_.CyclesPerElement(),
              [&](int64_t begin, int64_t end) {
                const Scratch room(program_.RoomFloats(columns_));
                rows_.ForEachRun(begin, end, [&](int64_t first, int64_t count, const int64_t* offsets) {
                  FloatOperand operands[BlockProgram::kMostValues];
                  for (int i = 0; i < std::ssize(inputs); ++i) {
                    const int64_t width = input_columns_[i];
                    operands[i] = {inputs[i] + offsets[i] * width, rows_.last_stride(i) * width, width < columns_};
                  }
                  program_.Run({operands, inputs.size()},
                               {out + first * output_columns_, output_columns_, count, columns_}, room.data());
                });
              });
}

}  // namespace tensorctl::cpu
