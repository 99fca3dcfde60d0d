// One operator of a subgraph, as the function that lowers it sees it, and the tables of those functions.
#pragma once

#include <span>

#include "lib/formats/tflite/quantizing.h"
#include "lib/formats/tflite/subgraph.h"

namespace tensorctl::tflite {

class OperatorCall;

struct OperatorDef {
  std::string_view name;
  // Returns a tensor for each output. Floats in the place of a quantized one are quantized afterwards.
  Exprs (*lower)(OperatorCall&);
  std::string_view op;  // For a function that several rows share: the ordinary op.
  Arithmetic arithmetic = Arithmetic::kFloat;
};

std::span<const OperatorDef> ArithmeticOperators();
std::span<const OperatorDef> ArrayOperators();
std::span<const OperatorDef> ControlOperators();
std::span<const OperatorDef> DetectionOperators();
std::span<const OperatorDef> LandmarkOperators();
std::span<const OperatorDef> LayerOperators();
std::span<const OperatorDef> MediaPipeOperators();
std::span<const OperatorDef> RecurrentOperators();
std::span<const OperatorDef> StableHloOperators();
Exprs LowerFlex(OperatorCall& call);

// The results have the dtypes that the file gives them. An operator that has no row is unsupported.
Exprs LowerOperator(SubgraphWalk& walk, const schema::Operator& op);

class OperatorCall {
 public:
  OperatorCall(SubgraphWalk& walk, const schema::Operator& op, const OperatorDef& row);

  SubgraphWalk& walk() const { return walk_; }
  Lowering& lowering() const { return walk_.lowering(); }
  GraphBuilder& builder() const { return lowering().builder; }
  const schema::Operator& stored() const { return op_; }
  std::string_view op() const { return row_.op; }

  template <class Table>
  const Table& options() const {
    const Table* table = nullptr;
    if constexpr (schema::LaterOptionsTraits<Table>::enum_value != schema::LaterOptions::NONE) {
      table = op_.later_options_as<Table>();
    } else {
      table = op_.options_as<Table>();
    }
    return table != nullptr ? *table : EmptyTable<Table>();
  }
  std::string_view custom_options() const { return lowering().file.CustomOptions(op_); }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool Has(int input) const { return input < input_count() && inputs_[input] >= 0; }

  // These give an input as the file has it.
  Expr Input(int i) const;
  Exprs Inputs() const;
  Expr Scalar(int i) const;  // Of any shape that has one element.
  const schema::Tensor& InputTensor(int i) const;
  Quantization InputQuantization(int i) const { return QuantizationOf(InputTensor(i)); }

  // These give floats in the place of quantized values. `part` holds some of those of input `i`.
  Expr Real(int i) const { return Real(i, Input(i)); }
  Expr Real(int i, const Expr& part, Arithmetic arithmetic = Arithmetic::kFloat) const;
  // Weights that meet input `x`. If only they are quantized, each run quantizes `x` too, in the way given.
  Expr Weights(int i, int x, Arithmetic dynamic) const;
  // `sums` plus input `i`, if there is one, which is in their units if they are those of integers.
  Expr Biased(const Expr& sums, int i, int x, int weights) const;

  void SetState(int input, const Expr& value) const { walk_.SetState(inputs_[input], value); }

  const schema::Tensor& OutputTensor(int i) const;
  DType OutputType(int i = 0) const { return DTypeOf(OutputTensor(i).type()); }
  Quantization OutputQuantization(int i = 0) const { return QuantizationOf(OutputTensor(i)); }

  Arithmetic arithmetic;  // For the results that are quantized afterwards. It starts as the row's.

 private:
  SubgraphWalk& walk_;
  const schema::Operator& op_;
  const OperatorDef& row_;
  std::vector<int64_t> inputs_;
  std::vector<int64_t> outputs_;
};

Expr Activated(const Expr& x, schema::Activation activation);

// For rows whose ordinary op takes the same inputs, as they are or as real values.
Exprs LowerStored(OperatorCall& call);
Exprs LowerReal(OperatorCall& call);

}  // namespace tensorctl::tflite
