// Where the first operand's last axes meet the first or last of the second's, as in Keras's EinsumDense.
//
//   Einsum("abc,cde->abde", x, w)   =>   Reshape(BatchMatMulV2(x, Reshape(w, [c, d * e])), [a, b, d, e])
#include <algorithm>

#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

struct MatMulForm {
  int axes;  // That are summed over.
  bool is_transposed;
};

std::optional<MatMulForm> FormOf(std::string_view equation) {
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  const std::string_view input = equation.substr(0, comma);
  const std::string_view weights = equation.substr(comma + 1, arrow - comma - 1);
  for (size_t axes = 1; axes < weights.size() && axes <= input.size(); ++axes) {
    const std::string_view shared = input.substr(input.size() - axes);
    const bool transposed = !weights.starts_with(shared);
    if (transposed && !weights.ends_with(shared)) continue;
    const std::string result = fmt::format("{}{}", input.substr(0, input.size() - axes),
                                           weights.substr(transposed ? 0 : axes, weights.size() - axes));
    const std::string all = result + std::string(shared);
    const bool is_plain =
        std::ranges::all_of(all, [&](char label) { return label == '.' || std::ranges::count(all, label) == 1; });
    if (is_plain && result == equation.substr(arrow + 2) && weights.find('.') == std::string_view::npos)
      return {{static_cast<int>(axes), transposed}};
  }
  return std::nullopt;
}

void BecomeMatMul(Editor& editor, int index, MatMulForm form) {
  const Port x = editor.node(index).inputs[0];
  const Port w = editor.node(index).inputs[1];
  const Shape input = editor.info(x).shape;
  const Shape weights = editor.info(w).shape;
  // A reshape would hide a mismatch of the axes that it merges.
  if (!input.has_rank() || weights.size() <= 0 || (form.axes > 1 && !input.Slice(-form.axes).is_known())) return;
  const auto ints = [&](const std::vector<int64_t>& values) {
    return editor.AddConstant(index, Tensor::Vector(values));
  };
  const auto reshaped = [&](Port port, const std::vector<int64_t>& dims) {
    return editor.Add(index, {ops::kReshape, {port, ints(dims)}});
  };
  const Shape columns = form.is_transposed ? weights.Slice(0, -form.axes) : weights.Slice(form.axes);
  const int64_t depth = weights.size() / columns.size();
  const bool flattens = form.axes > 1 || input.rank() < 2;
  if (flattens && input[-1] == kUnknownDim) return;
  const Port matrix = weights.rank() == 2 ? w
                                          : reshaped(w, form.is_transposed ? std::vector{columns.size(), depth}
                                                                           : std::vector{depth, columns.size()});
  Operation matmul{
      ops::kBatchMatMulV2, {flattens ? reshaped(x, {-1, depth}) : x, matrix}, {{"adj_y", form.is_transposed}}};
  if (!flattens && columns.rank() == 1) return editor.Fuse(index, std::move(matmul));

  const Shape rows = input.Slice(0, -form.axes);
  Port shape;
  if (rows.is_known()) {
    shape = ints((rows + columns).dims());
  } else {
    const Port all = editor.Add(index, {ops::kShape, {x}, {{"out_type", DType::kInt64}}});
    const Port leading = editor.Add(index, {ops::kSlice, {all, ints({0}), ints({rows.rank()})}});
    shape = editor.Add(index,
                       {ops::kConcatV2, {leading, ints(columns.dims()), editor.AddConstant(index, Tensor::Scalar(0))}});
  }
  editor.Fuse(index, {ops::kReshape, {editor.Add(index, std::move(matmul)), shape}});
}

}  // namespace

void CanonicalizeEinsums(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    const FlowNode& node = editor.node(i);
    // BatchMatMul would conjugate what it transposes.
    if (!editor.IsSound(i, ops::kEinsum) || node.inputs.size() != 2 || !kReals.contains(node.outputs[0].dtype))
      continue;
    if (const std::optional<MatMulForm> form = FormOf(node.attrs.String("equation"))) BecomeMatMul(editor, i, *form);
  }
}

}  // namespace tensorctl
