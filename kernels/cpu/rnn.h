// One direction of one recurrent layer over whole sequences, with cuDNN's equations, in float32 or float64.
#pragma once

#include <span>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"

namespace tensorctl::cpu {

// An LSTM's gates are input, forget, candidate, output. A GRU's are reset, update, candidate, and it resets after the
// recurrent matmul.
enum class RnnCell : uint8_t { kRelu, kTanh, kLstm, kGru };

constexpr int64_t GateCount(RnnCell cell) { return cell == RnnCell::kLstm ? 4 : cell == RnnCell::kGru ? 3 : 1; }

// None of the sizes is 0.
struct RnnShape {
  RnnCell cell;
  int64_t steps;
  int64_t batch;
  int64_t inputs;
  int64_t units;
  int64_t outputs;  // Fewer than `units` if an LSTM projects its output.
  bool is_time_major;
  bool is_reversed;
};

// Where the parameters lie in one flat tensor, in elements. A matrix has a row per result.
struct RnnOffsets {
  int64_t kernel;      // [gates * units, inputs]
  int64_t recurrent;   // [gates * units, outputs]
  int64_t projection;  // [outputs, units]
  int64_t biases;      // [2, gates * units]: the kernel's, then the recurrent one.
};

// Threads may share one.
class RnnLayer {
 public:
  RnnLayer(const RnnShape& shape, const RnnOffsets& offsets, const Filter& params);

  struct Operands {
    const Tensor& params;  // The constructor's, aligned.
    const Tensor& input;
    std::span<const int32_t> lengths;  // At most `steps`. Empty if all sequences have that many.
    Tensor hidden;                     // [batch, outputs], from the first state to the last.
    Tensor cell;                       // Likewise [batch, units], for an LSTM.
    Tensor& output;                    // Steps past a sequence's end are left as they are.
    int64_t first_column;              // Of `output`, whose rows may also hold the other direction.
  };
  void Run(Operands operands) const;

 private:
  // Multiplies a fixed number of rows by one of the matrices.
  class Dense {
   public:
    Dense(int64_t rows, int64_t depth, int64_t columns, const Filter& params, int64_t offset);

    void Run(const float* left, const Tensor& params, float* out) const;
    void Run(const double* left, const Tensor& params, double* out) const;

   private:
    int64_t rows_;
    int64_t depth_;
    int64_t columns_;
    int64_t offset_;
    std::optional<GemmPlan> gemm_;  // For float32.
    std::shared_ptr<const Weights> weights_;
  };

  template <class T>
  void RunAs(Operands& operands) const;

  RnnShape shape_;
  int64_t biases_;
  Dense kernel_;
  Dense recurrent_;
  std::optional<Dense> projection_;
};

}  // namespace tensorctl::cpu
