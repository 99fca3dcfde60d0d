// Normalizations, recurrent cells and contractions.
#include <algorithm>

#include "lib/export/expansions/expansion.h"
#include "lib/export/idioms/layers.h"
#include "lib/passes/channels.h"

namespace tensorctl::exporter {
namespace {

bool IsFilledWith(const NodeView& view, int input, double value) {
  return view.Producer(input).Is(ops::kFill) && view.Producer(input).NumberAt(1) == value;
}

Expr Normalized(const Expr& x, const Ints& axes, float epsilon) {
  const Expr deviation = x - Reduce("Mean", x, axes, true);
  return deviation * Apply("Rsqrt", {Reduce("Mean", deviation * deviation, axes, true) + epsilon});
}

// The passes have taken those whose shapes and weights are fixed.
Exprs ExpandBatchNorm(ExpansionCall& call) {
  for (int k = 1; k < call.output_count(); ++k) {
    if (call.IsRead(k)) FailUnsupported("its statistics cannot be written, only its result");
  }
  const int rank = call.attrs().String("data_format").size() == 5 ? 5 : 4;
  const int channels = HasChannelsFirst(call.node()) ? 1 : rank - 1;
  const float epsilon = call.attrs().Float("epsilon");
  const bool is_training = call.attrs().Bool("is_training");
  const Expr x = CastTo(WithRank(call[0], rank), DType::kFloat32);
  // Keras 2's layer norm, with a channel for each row.
  if (is_training && channels == 1 && x.shape()[0] == 1 && x.shape()[-1] == 1 && rank == 4 &&
      IsFilledWith(call, 1, 1) && IsFilledWith(call, 2, 0))
    return {CastTo(ExpandDims(Normalized(Squeeze(x, 3), {2}, epsilon), 3), call.dtype())};
  const auto per_channel = [&](int input) {
    Extents shape(rank - channels, 1);
    shape[0] = -1;
    return Reshape(call[input], shape);
  };
  Ints others = AxesFrom(0, rank);
  std::erase(others, channels);
  const Expr normalized =
      is_training ? Normalized(x, others, epsilon) : (x - per_channel(3)) * Apply("Rsqrt", {per_channel(4) + epsilon});
  return {CastTo(normalized * per_channel(1) + per_channel(2), call.dtype())};
}

Exprs ExpandLocalResponse(ExpansionCall& call) {
  const AttrMap& attrs = call.attrs();
  const int64_t radius = attrs.Int("depth_radius");
  const Extents shape = ExtentsOf(call[0]);
  const Expr squares = PadAxes(Reshape(call[0] * call[0], {-1, shape[3], 1, 1}), 1, {radius, radius});
  const Expr means = Apply("AvgPool", {squares},
                           {{"ksize", WithBatchAndChannels({2 * radius + 1, 1})},
                            {"strides", WithBatchAndChannels({1, 1})},
                            {"padding", std::string("VALID")}});
  const Expr sums =
      Reshape(means, shape) * (attrs.Float("alpha") * static_cast<double>(2 * radius + 1)) + attrs.Float("bias");
  return {call[0] * ApplyWith("Pow", sums, -attrs.Float("beta"))};
}

Exprs ExpandMaxPool(ExpansionCall& call) {
  AttrMap attrs = call.attrs();
  attrs.Set("ksize", Attr::ListOf(call.IntsAt(1)));
  attrs.Set("strides", Attr::ListOf(call.IntsAt(2)));
  return {Apply("MaxPool", {call[0]}, attrs)};
}

// Over each plane, and then across the planes.
Exprs ExpandPool3D(ExpansionCall& call) {
  const auto pooled = [&](const Expr& image, size_t first, size_t count) {
    AttrMap attrs = {{"padding", call.attrs().String("padding")}};
    for (const char* name : {"ksize", "strides"}) {
      const Ints all = call.attrs().Ints(name);
      attrs.Set(name, WithBatchAndChannels({all[first], count == 2 ? all[first + 1] : 1}));
    }
    return Apply(call.Is(ops::kMaxPool3D) ? "MaxPool" : "AvgPool", {image}, attrs);
  };
  GeometryOf(call, call.shape());
  const Extents given = ExtentsOf(WithRank(call[0], 5));
  const Expr planes = pooled(Reshape(call[0], {given[0] * given[1], given[2], given[3], given[4]}), 2, 2);
  const Extents plane = ExtentsOf(planes);
  const Expr across = pooled(Reshape(planes, {given[0], given[1], plane[1] * plane[2], given[4]}), 1, 1);
  return {Reshape(across, {given[0], ExtentOf(across, 1), plane[1], plane[2], given[4]})};
}

// The convolution of any rank that XLA's exports have.
Exprs ExpandConvolution(ExpansionCall& call) {
  const AttrMap& given = call.attrs();
  const int rank = call.rank(1);
  if (given.String("data_format") != "CHANNELS_LAST" || given.Int("batch_dims") != 1 || rank < 4)
    FailUnsupported("only two or three spatial axes, with the channels last, can be written");
  AttrMap attrs = {{"strides", *given.Find("strides")}, {"padding", given.String("padding")}};
  if (!given.Ints("dilations").empty()) attrs.Set("dilations", *given.Find("dilations"));
  if (given.String("padding") == "EXPLICIT" && rank > 4)
    FailUnsupported("explicit padding in three dimensions cannot be written");
  if (rank == 4) attrs.Set("explicit_paddings", *given.Find("explicit_paddings"));
  return {Apply(rank == 4 ? "Conv2D" : "Conv3D", call.inputs, attrs)};
}

Expr Affine(const Expr& x, const Expr& state, const Expr& weights, const Expr& bias) {
  return Apply("BiasAdd", {Apply("MatMul", {Concat({x, state}, 1), weights}), bias});
}

Exprs ExpandGruCell(ExpansionCall& call) {
  const Exprs gates = Split(Affine(call[0], call[1], call[2], call[4]), 2, 1);
  const Expr reset = Apply("Sigmoid", {gates[0]});
  const Expr update = Apply("Sigmoid", {gates[1]});
  const Expr candidate = Apply("Tanh", {Affine(call[0], reset * call[1], call[3], call[5])});
  return {reset, update, candidate, update * call[1] + (ScalarLike(update, 1) - update) * candidate};
}

Exprs ExpandLstmCell(ExpansionCall& call) {
  const Exprs sums = Split(Affine(call[0], call[2], call[3], call[7]), 4, 1);
  const auto gate = [&](const Expr& sum, const Expr& cell, const Expr& peephole) {
    return Apply("Sigmoid", {call.attrs().Bool("use_peephole") ? sum + cell * peephole : sum});
  };
  const Expr input = gate(sums[0], call[1], call[4]);
  const Expr forget = gate(sums[2] + call.attrs().Float("forget_bias"), call[1], call[5]);
  const Expr candidate = Apply("Tanh", {sums[1]});
  Expr cell = forget * call[1] + input * candidate;
  if (const float limit = call.attrs().Float("cell_clip"); limit > 0) cell = Clip(cell, -limit, limit);
  const Expr output = gate(sums[3], cell, call[6]);
  const Expr squashed = Apply("Tanh", {cell});
  return {input, cell, forget, output, candidate, squashed, output * squashed};
}

// A tensor of an Einsum, with a label for each axis.
struct Labelled {
  Expr x;
  std::string labels;

  // The axes of an ellipsis get digits, counted from its end.
  static std::string Spelt(std::string term, int rank) {
    const size_t at = term.find("...");
    if (at == std::string::npos) return term;
    const int count = rank - static_cast<int>(term.size()) + 3;
    if (count > 10) FailUnsupported("its ellipsis has too many axes");
    return term.replace(at, 3, std::string("9876543210").substr(10 - count));
  }

  std::string Among(const std::string& others, bool is_there = true) const {
    std::string found = labels;
    std::erase_if(found, [&](char label) { return (others.find(label) != std::string::npos) != is_there; });
    return found;
  }

  Expr InOrder(const std::string& order) const {
    Ints permutation;
    for (const char label : order) permutation.push_back(static_cast<int64_t>(labels.find(label)));
    return Transpose(x, permutation);
  }

  Extents ExtentsAlong(const std::string& group) const {
    Extents extents;
    for (const char label : group) extents.push_back(ExtentOf(x, static_cast<int64_t>(labels.find(label))));
    return extents;
  }

  void SumAllBut(const std::string& needed) {
    Ints axes;
    for (const char label : Among(needed, false)) axes.push_back(static_cast<int64_t>(labels.find(label)));
    if (!axes.empty()) x = Reduce("Sum", x, axes, false);
    labels = Among(needed);
  }

  // With the batch axes as they are, then one axis for each group.
  Expr AsMatrices(const std::string& batch, const std::string& rows, const std::string& columns) const {
    Expr ordered = InOrder(batch + rows + columns);
    if (rows.size() == 1 && columns.size() == 1) return ordered;
    Extents shape = ExtentsAlong(batch);
    for (const std::string& group : {rows, columns}) {
      shape.emplace_back(1);
      for (const Extent& extent : ExtentsAlong(group)) shape.back() = shape.back() * extent;
    }
    return Reshape(ordered, shape);
  }
};

Exprs ExpandEinsum(ExpansionCall& call) {
  const std::string& equation = call.attrs().String("equation");
  const size_t arrow = equation.find("->");
  const size_t comma = std::min(equation.find(','), arrow);
  if (!call.out().shape.has_rank()) FailUnsupported("the ranks of its inputs are not known");
  const std::string result = Labelled::Spelt(equation.substr(arrow + 2), call.out().shape.rank());
  std::vector<Labelled> operands = {{call[0], Labelled::Spelt(equation.substr(0, comma), call.rank(0))}};
  if (call.input_count() > 1)
    operands.push_back({call[1], Labelled::Spelt(equation.substr(comma + 1, arrow - comma - 1), call.rank(1))});
  const auto has_repeats = [](const std::string& labels) {
    return std::ranges::any_of(labels, [&](char label) { return std::ranges::count(labels, label) > 1; });
  };
  if (has_repeats(result) || std::ranges::any_of(operands, has_repeats, &Labelled::labels))
    FailUnsupported("a label that one term has twice cannot be written");
  Labelled& a = operands.front();
  Labelled& b = operands.back();
  a.SumAllBut(&a == &b ? result : result + b.labels);
  if (&a == &b) return {a.InOrder(result)};
  b.SumAllBut(result + a.labels);

  const Labelled shared{{}, a.Among(b.labels)};
  const std::string batch = shared.Among(result);
  const std::string summed = shared.Among(result, false);
  const std::string rows = a.Among(b.labels, false);
  const std::string columns = b.Among(a.labels, false);
  Expr product = Apply("BatchMatMulV2", {a.AsMatrices(batch, rows, summed), b.AsMatrices(batch, summed, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    Extents shape = ExtentsOf(product);
    shape.resize(batch.size(), 1);
    for (const Extents& part : {a.ExtentsAlong(rows), b.ExtentsAlong(columns)})
      shape.insert(shape.end(), part.begin(), part.end());
    product = Reshape(product, shape);
  }
  return {Labelled{product, batch + rows + columns}.InOrder(result)};
}

Exprs ExpandBatchMatMul(ExpansionCall& call) {
  if (call.dtype(0) != call.out().dtype || call.dtype(1) != call.out().dtype) FailUnsupported("its dtypes differ");
  return {Apply("BatchMatMulV2", call.inputs,
                {{"adj_x", call.attrs().Bool("adj_x")}, {"adj_y", call.attrs().Bool("adj_y")}})};
}

// Of integers, which models multiply only to make indices.
Exprs ExpandIndexProduct(ExpansionCall& call) {
  if (!kIndexTypes.contains(call.dtype())) FailUnsupported("it cannot be written for {}", call.dtype());
  const bool is_plain = call.Is(ops::kMatMul);
  const Expr a = call.attrs().Bool(is_plain ? "transpose_a" : "adj_x") ? MoveAxis(call[0], -1, -2) : call[0];
  const Expr b = call.attrs().Bool(is_plain ? "transpose_b" : "adj_y") ? MoveAxis(call[1], -1, -2) : call[1];
  return {Reduce("Sum", ExpandDims(a, -1) * ExpandDims(b, -3), {-2}, false)};
}

constexpr Expansion kOps[] = {
    {"FusedBatchNormV3", ExpandBatchNorm}, {"LRN", ExpandLocalResponse},      {"MaxPoolV2", ExpandMaxPool},
    {"MaxPool3D", ExpandPool3D},           {"AvgPool3D", ExpandPool3D},       {"Conv", ExpandConvolution},
    {"GRUBlockCell", ExpandGruCell},       {"LSTMBlockCell", ExpandLstmCell}, {"Einsum", ExpandEinsum},
    {"BatchMatMulV3", ExpandBatchMatMul},  {"MatMul", ExpandIndexProduct},    {"BatchMatMulV2", ExpandIndexProduct},
};

}  // namespace

std::span<const Expansion> LayerExpansions() { return kOps; }

}  // namespace tensorctl::exporter
