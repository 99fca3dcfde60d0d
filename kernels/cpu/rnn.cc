// One matmul gives the input's share of the gates for all steps. Each step then adds the state's share.
#include "kernels/cpu/rnn.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/matmul.h"
#include "kernels/cpu/simd/functions.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

using enum FloatFunction;

// a = function(a, b)
void Update(FloatFunction function, float* a, int64_t count, const float* b = nullptr) {
  Apply(function, {{{a}, {b}}, a, 0, 1, count});
}

void Update(FloatFunction function, double* a, int64_t count, const double* b = nullptr) {
  for (int64_t i = 0; i < count; ++i) {
    if (b != nullptr) {
      a[i] = function == kAdd ? a[i] + b[i] : function == kSub ? a[i] - b[i] : a[i] * b[i];
    } else if (function == kSigmoid) {
      a[i] = 1 / (1 + std::exp(-a[i]));
    } else {
      a[i] = function == kTanh ? std::tanh(a[i]) : std::max(a[i], 0.0);
    }
  }
}

// `gates` and `recurrent` are the input's and the state's shares, with their biases. The result replaces `hidden`.
template <class T>
void StepCell(RnnCell kind, int64_t units, T* gates, T* recurrent, T* cell, T* hidden) {
  T* const candidate = gates + (kind == RnnCell::kLstm || kind == RnnCell::kGru ? 2 * units : 0);
  if (kind == RnnCell::kGru) {
    Update(kAdd, gates, 2 * units, recurrent);
    Update(kSigmoid, gates, 2 * units);
    Update(kMul, recurrent + 2 * units, units, gates);
    Update(kAdd, candidate, units, recurrent + 2 * units);
    Update(kTanh, candidate, units);
    Update(kSub, hidden, units, candidate);
    Update(kMul, hidden, units, gates + units);
    return Update(kAdd, hidden, units, candidate);
  }
  Update(kAdd, gates, GateCount(kind) * units, recurrent);
  Update(kind == RnnCell::kRelu ? kRelu : kTanh, candidate, units);
  if (kind != RnnCell::kLstm) {
    std::copy_n(candidate, units, hidden);
    return;
  }
  Update(kSigmoid, gates, 2 * units);
  Update(kSigmoid, gates + 3 * units, units);
  Update(kMul, candidate, units, gates);
  Update(kMul, cell, units, gates + units);
  Update(kAdd, cell, units, candidate);
  std::copy_n(cell, units, hidden);
  Update(kTanh, hidden, units);
  Update(kMul, hidden, units, gates + 3 * units);
}

}  // namespace

RnnLayer::Dense::Dense(int64_t rows, int64_t depth, int64_t columns, const Filter& params, int64_t offset)
    : rows_(rows), depth_(depth), columns_(columns), offset_(offset) {
  if (params.tensor.dtype() != DType::kFloat32) return;
  const Segment whole{0, depth};
  gemm_.emplace(RowLayout::Strided(rows, depth), std::span(&whole, 1), columns, ThreadCount());
  weights_ = WeightsIn(params, {params.tensor.bytes() + offset * sizeof(float), depth, columns, 1, depth});
}

void RnnLayer::Dense::Run(const float* left, const Tensor& /*params*/, float* out) const {
  if (gemm_) gemm_->Run(left, *weights_, {out, columns_});
}

void RnnLayer::Dense::Run(const double* left, const Tensor& params, double* out) const {
  MatMul(DType::kFloat64, {.m = rows_, .n = columns_, .k = depth_, .transpose_b = true}, left,
         params.data<double>() + offset_, out);
}

RnnLayer::RnnLayer(const RnnShape& shape, const RnnOffsets& offsets, const Filter& params)
    : shape_(shape),
      biases_(offsets.biases),
      kernel_(shape.steps * shape.batch, shape.inputs, GateCount(shape.cell) * shape.units, params, offsets.kernel),
      recurrent_(shape.batch, shape.outputs, GateCount(shape.cell) * shape.units, params, offsets.recurrent) {
  if (shape.outputs < shape.units)
    projection_.emplace(shape.batch, shape.units, shape.outputs, params, offsets.projection);
}

template <class T>
void RnnLayer::RunAs(Operands& operands) const {
  const int64_t batch = shape_.batch;
  const int64_t units = shape_.units;
  const int64_t width = GateCount(shape_.cell) * units;
  Tensor all_gates(kDTypeOf<T>, {shape_.steps, batch, width});
  Tensor recurrent(kDTypeOf<T>, {batch, width});
  // A projection goes from the first of these to the second, for ended sequences too.
  Tensor unprojected = projection_ ? Tensor::Zeros(kDTypeOf<T>, {batch, units}) : operands.hidden;
  Tensor projected = projection_ ? Tensor(kDTypeOf<T>, {batch, shape_.outputs}) : operands.hidden;
  const T* const biases = operands.params.data<T>() + biases_;
  T* const hidden = operands.hidden.mutable_data<T>();
  T* const cell = operands.cell ? operands.cell.mutable_data<T>() : nullptr;
  kernel_.Run(operands.input.data<T>(), operands.params, all_gates.mutable_data<T>());
  for (int64_t done = 0; done < shape_.steps; ++done) {
    const int64_t step = shape_.is_reversed ? shape_.steps - 1 - done : done;
    const auto has_ended = [&](int64_t b) { return !operands.lengths.empty() && step >= operands.lengths[b]; };
    const auto row = [&](int64_t b) { return shape_.is_time_major ? step * batch + b : b * shape_.steps + step; };
    recurrent_.Run(hidden, operands.params, recurrent.mutable_data<T>());
    ParallelFor(batch, 2.0 * static_cast<double>(width), [&](int64_t begin, int64_t end) {
      for (int64_t b = begin; b < end; ++b) {
        if (has_ended(b)) continue;
        T* const gates = all_gates.mutable_data<T>() + row(b) * width;
        T* const from_state = recurrent.mutable_data<T>() + b * width;
        Update(kAdd, gates, width, biases);
        Update(kAdd, from_state, width, biases + width);
        StepCell(shape_.cell, units, gates, from_state, cell != nullptr ? cell + b * units : nullptr,
                 unprojected.mutable_data<T>() + b * units);
      }
    });
    if (projection_) projection_->Run(unprojected.data<T>(), operands.params, projected.mutable_data<T>());
    for (int64_t b = 0; b < batch; ++b) {
      if (has_ended(b)) continue;
      const T* const result = projected.data<T>() + b * shape_.outputs;
      if (projection_) std::copy_n(result, shape_.outputs, hidden + b * shape_.outputs);
      std::copy_n(result, shape_.outputs,
                  operands.output.mutable_data<T>() + row(b) * operands.output.dim(-1) + operands.first_column);
    }
  }
}

void RnnLayer::Run(Operands operands) const {
  if (operands.input.dtype() == DType::kFloat32) return RunAs<float>(operands);
  RunAs<double>(operands);
}

}  // namespace tensorctl::cpu
