// MatMul, BatchMatMul, Einsum and XLA's Dot. Each labels its operands' axes; the rest is common.
#include <map>
#include <numeric>

#include "kernels/cpu/contraction.h"
#include "lib/base/cast.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/geometry.h"
#include "lib/ops/op.h"
#include "lib/ops/xla/dimension_numbers.h"

namespace tensorctl {
namespace {

enum Notation { kMatrix, kEqualBatches, kBroadcastBatches, kEinsum, kDot };

using Labels = std::vector<int>;

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  int broadcast_count = 0;  // The labels below this one are broadcast; the rest must match exactly.
  int label_count = 0;
};

// The last `count` of the labels below `end`.
Labels LastLabels(int count, int end) {
  Labels labels(count);
  std::iota(labels.begin(), labels.end(), end - count);
  return labels;
}

bool HasMatrices(const NodeContext& c) { return c.op().variant != kEinsum && c.op().variant != kDot; }

bool IsTransposed(const NodeContext& c, int input) {
  if (c.op().variant == kMatrix) return c.attrs().Bool(input == 0 ? "transpose_a" : "transpose_b");
  return HasMatrices(c) && c.attrs().Bool(input == 0 ? "adj_x" : "adj_y");
}

Equation MatrixEquation(const NodeContext& c, int rank_a, int rank_b) {
  const int batch = std::max(rank_a, rank_b) - 2;
  Equation equation{{LastLabels(rank_a - 2, batch), LastLabels(rank_b - 2, batch)},
                    LastLabels(batch + 2, batch + 2),
                    c.op().variant == kBroadcastBatches ? batch : 0,
                    batch + 3};
  const std::array<std::pair<int, int>, 2> axes = {{{batch, batch + 2}, {batch + 2, batch + 1}}};
  for (int i = 0; i < 2; ++i) {
    equation.inputs[i].push_back(IsTransposed(c, i) ? axes[i].second : axes[i].first);
    equation.inputs[i].push_back(IsTransposed(c, i) ? axes[i].first : axes[i].second);
  }
  return equation;
}

// Nothing if a rank that it depends on is unknown.
std::optional<Equation> ParseEinsum(const NodeContext& c) {
  const std::string_view text = c.attrs().String("equation");
  const size_t arrow = text.find("->");
  const size_t comma = std::min(text.find(','), arrow);
  Require(arrow != std::string_view::npos && std::ranges::count(text, ',') + 1 == c.num_inputs() &&
              c.num_inputs() <= 2 && (c.num_inputs() == 1 || comma < arrow),
          "equation \"{}\" does not fit {} inputs and one output", text, c.num_inputs());
  std::vector<std::string_view> terms = {text.substr(0, comma)};
  if (comma < arrow) terms.push_back(text.substr(comma + 1, arrow - comma - 1));
  terms.push_back(text.substr(arrow + 2));
  Equation equation;
  std::vector<int> spans(terms.size());  // How many axes each term's ellipsis stands for.
  for (int i = 0; i < c.num_inputs(); ++i) {
    const bool has_ellipsis = terms[i].find("...") != std::string_view::npos;
    if (!c.shape(i).has_rank() && has_ellipsis) return std::nullopt;
    if (c.shape(i).has_rank())
      spans[i] = c.shape(i).rank() - static_cast<int>(terms[i].size()) + (has_ellipsis ? 3 : 0);
    Require(has_ellipsis ? spans[i] >= 0 : spans[i] == 0, "\"{}\" does not fit input {} of shape {}", terms[i], i,
            c.shape(i));
    equation.broadcast_count = std::max(equation.broadcast_count, spans[i]);
  }
  spans.back() = equation.label_count = equation.broadcast_count;
  Require(spans.back() == 0 || terms.back().find("...") != std::string_view::npos,
          "the output of \"{}\" needs an ellipsis", text);
  std::map<char, int> letters;
  for (size_t i = 0; i < terms.size(); ++i) {
    const bool is_output = i + 1 == terms.size();
    Labels& labels = is_output ? equation.output : equation.inputs.emplace_back();
    const size_t ellipsis = terms[i].find("...");
    for (size_t at = 0; at < terms[i].size(); at += at == ellipsis ? 3 : 1) {
      if (at == ellipsis) {
        std::ranges::copy(LastLabels(spans[i], equation.broadcast_count), std::back_inserter(labels));
        continue;
      }
      const auto [letter, is_new] = letters.try_emplace(terms[i][at], equation.label_count);
      Require(terms[i][at] != '.' && !(is_new && is_output), "equation \"{}\" cannot have '{}' there", text,
              terms[i][at]);
      equation.label_count += is_new ? 1 : 0;
      labels.push_back(letter->second);
    }
  }
  return equation;
}

// The output has the batch axes, then the free axes of each operand. Paired axes share a label.
Equation DotEquation(const NodeContext& c) {
  enum DotField { kContracting = 1, kBatch = 3 };  // Of lhs. Those of rhs follow them.
  std::vector<int64_t> paired[2];
  size_t batch_counts[2];
  for (int i = 0; i < 2; ++i) {
    paired[i] = DimensionNumbers(c.attrs(), kBatch + i);
    batch_counts[i] = paired[i].size();
    std::ranges::copy(DimensionNumbers(c.attrs(), kContracting + i), std::back_inserter(paired[i]));
  }
  Require(batch_counts[0] == batch_counts[1] && paired[0].size() == paired[1].size(),
          "dimension_numbers does not name as many axes of lhs as of rhs");
  const auto batch = static_cast<int>(batch_counts[0]);
  Equation equation{.output = LastLabels(batch, batch), .label_count = static_cast<int>(paired[0].size())};
  for (int i = 0; i < 2; ++i) {
    Labels& labels = equation.inputs.emplace_back(c.shape(i).rank());
    for (const int64_t axis : OtherAxes(paired[i], c.shape(i).rank(), c.InputName(i))) {
      labels[axis] = equation.label_count++;
      equation.output.push_back(labels[axis]);
    }
    for (int label = 0; label < std::ssize(paired[i]); ++label) labels[paired[i][label]] = label;
  }
  return equation;
}

std::optional<Equation> EquationOf(const NodeContext& c) {
  if (c.op().variant == kEinsum) return ParseEinsum(c);
  if (c.op().variant == kMatrix) return MatrixEquation(c, 2, 2);
  if (!c.shape(0).has_rank() || !c.shape(1).has_rank()) return std::nullopt;
  if (c.op().variant == kDot) return DotEquation(c);
  return MatrixEquation(c, c.shape(0).rank(), c.shape(1).rank());
}

std::vector<int64_t> ExtentsOf(const NodeContext& c, const Equation& equation) {
  std::vector<int64_t> extents(equation.label_count, kUnknownDim);
  std::fill_n(extents.begin(), equation.broadcast_count, 1);
  for (int i = 0; i < c.num_inputs(); ++i) {
    for (int axis = 0; axis < std::ssize(equation.inputs[i]); ++axis) {
      const int label = equation.inputs[i][axis];
      const int64_t dim = c.shape(i)[axis];
      const bool broadcasts = label < equation.broadcast_count;
      Require(Compatible(extents[label], dim) || (broadcasts && (dim == 1 || extents[label] == 1)),
              "cannot multiply {}{} by {}{}: axis {} of input {} is {} where {} is needed", c.shape(0),
              IsTransposed(c, 0) ? " transposed" : "", c.shape(c.num_inputs() - 1),
              IsTransposed(c, 1) ? " transposed" : "", axis, i, dim, extents[label]);
      extents[label] = broadcasts ? BroadcastShapes({extents[label]}, {dim})[0] : std::max(extents[label], dim);
    }
  }
  return extents;
}

void InferMatMul(InferContext& c) {
  for (int i = 0; i < 2 && HasMatrices(c); ++i) c.ShapeOfRankBetween(i, 2, c.op().variant == kMatrix ? 2 : kMaxRank);
  Require(c.op().variant != kEqualBatches || Compatible(c.shape(0).rank(), c.shape(1).rank()),
          "x {} and y {} must have the same rank", c.shape(0), c.shape(c.num_inputs() - 1));
  const std::optional<Equation> equation = EquationOf(c);
  if (!equation) return;
  const std::vector<int64_t> extents = ExtentsOf(c, *equation);
  Shape shape;
  for (int label : equation->output) shape.Append(extents[label]);
  c.set_shape(0, shape);
}

Tensor Conjugated(const Tensor& tensor) {
  Tensor result = tensor.Clone();
  Dispatch<kComplexes>(tensor.dtype(), [&]<class T>() {
    for (T& value : result.mutable_values<T>()) value = std::conj(value);
  });
  return result;
}

Kernel MatMulCpu(const PrepareContext& c) {
  const auto [inputs, output, extents] = LabelMatMul(c);
  if (std::ranges::count(extents, 0) > 0) return [](RunContext& r) { ClearElements(r.output(0)); };
  const DType dtype = c.output(0).dtype;
  // A lone operand is multiplied by one.
  const LabelledShape second = c.num_inputs() > 1 ? inputs[1] : LabelledShape();
  const auto conjugates = [&](int i) {
    return kComplexes.contains(dtype) && c.op().variant != kMatrix && IsTransposed(c, i);
  };
  Labels distinct = output.labels;
  std::ranges::sort(distinct);
  cpu::Contraction plan(dtype, inputs[0], second, output, extents);
  if (const int right = plan.right_input();
      right < c.num_inputs() && c.input(right).value && c.input(right).dtype == dtype)
    plan.KeepPacked(ConstantFilter(c, right));
  return [plan = std::move(plan), dtype, conjugate = std::array{conjugates(0), conjugates(1)},
          has_diagonal = std::ranges::adjacent_find(distinct) != distinct.end()](RunContext& r) {
    const auto operand = [&](int i) {
      const Tensor value = Cast(i < r.num_inputs() ? r.input(i) : Tensor::Scalar(1), dtype);
      return conjugate[i] ? Conjugated(value) : value;
    };
    if (has_diagonal) ClearElements(r.output(0));
    plan.Run(operand(0), operand(1), r.output(0));
  };
}

double MatMulFlops(const PrepareContext& c) {
  const std::vector<int64_t> extents = ExtentsOf(c, *EquationOf(c));
  return std::accumulate(extents.begin(), extents.end(), 2.0, std::multiplies());
}

constexpr OpDef MatMul(std::string_view name, std::string_view inputs, std::string_view output, std::string_view attrs,
                       Notation notation) {
  return {name, inputs, output, attrs, InferMatMul, MatMulCpu, kWidensHalves | kReadsUnaligned, notation, MatMulFlops};
}

constexpr std::string_view kBatchAttrs =
    "T: {real, complex}; adj_x: bool = false; adj_y: bool = false; grad_x: bool = false; grad_y: bool = false";

constexpr OpDef kOps[] = {
    MatMul("MatMul", "a: T; b: T", "product: T",
           "transpose_a: bool = false; transpose_b: bool = false; T: {real, complex}; grad_a: bool = false; grad_b: "
           "bool = false",
           kMatrix),
    MatMul(
        "SparseMatMul", "a: Ta; b: Tb", "product: float32",
        "transpose_a: bool = false; transpose_b: bool = false; a_is_sparse: bool = false; b_is_sparse: bool = false; "
        "Ta: {float32, bfloat16} = float32; Tb: {float32, bfloat16} = float32",
        kMatrix),
    MatMul("BatchMatMul", "x: T; y: T", "output: T", kBatchAttrs, kEqualBatches).AliasOf("BatchMatMulV2"),
    MatMul("BatchMatMulV2", "x: T; y: T", "output: T", kBatchAttrs, kBroadcastBatches),
    MatMul("BatchMatMulV3", "x: Ta; y: Tb", "output: Tout",
           "Ta: {real, complex}; Tb: {real, complex}; Tout: {real, complex}; adj_x: bool = false; adj_y: bool = false; "
           "grad_x: bool = false; grad_y: bool = false",
           kBroadcastBatches)
        .AliasOf("BatchMatMulV2"),
    MatMul("Einsum", "inputs: N * T", "output: T", "equation: string; N: int >= 1; T: type", kEinsum),
    MatMul("XlaEinsum", "a: T; b: T", "product: T", "equation: string; T: {complex64, bfloat16, float32}", kEinsum),
    MatMul("XlaDot", "lhs: T; rhs: T", "output: T", "T: {number}; dimension_numbers: string; precision_config: string",
           kDot),
    MatMul("XlaDotV2", "lhs: LhsT; rhs: RhsT", "output: preferred_element_type",
           "LhsT: {number}; RhsT: {number}; dimension_numbers: string; precision_config: string; "
           "preferred_element_type: {number}",
           kDot),
};

}  // namespace

LabelledMatMul LabelMatMul(const PrepareContext& c) {
  const Equation equation = *EquationOf(c);
  LabelledMatMul matmul{{}, {c.output(0).shape, equation.output}, ExtentsOf(c, equation)};
  for (int i = 0; i < c.num_inputs(); ++i) matmul.inputs.push_back({c.shape(i), equation.inputs[i]});
  return matmul;
}

std::span<const OpDef> MatMulOps() { return kOps; }

}  // namespace tensorctl
