// The matmuls may be Einsums, with their axes in any order. Whatever is done to each score, such as a scale, a mask or
// a bias, goes along as a program. Transposes, splits and repeats of the heads become strides.
//
//   Transpose(Softmax(Transpose(q) * Transpose(k)^T * scale + mask) * Transpose(v))   =>   @Attention(q, k, v, scale,
//   mask)
#include "lib/ops/fused/attention.h"

#include <algorithm>

#include "kernels/cpu/strided_copy.h"
#include "lib/analysis/propagate.h"
#include "lib/ops/geometry.h"
#include "lib/passes/views.h"

namespace tensorctl {
namespace {

// The labels that make a tensor a matrix for each head.
struct HeadLabels {
  std::vector<int> heads;
  int rows;
  int columns;
};

// Nothing unless the tensor has just those labels, each once, but for those that are 1 long. It may lack some of the
// heads'.
std::optional<cpu::HeadMatrices> AsHeads(const StridedView& view, const LabelledShape& tensor, const HeadLabels& labels,
                                         const std::vector<int64_t>& extents) {
  const std::optional<std::vector<StridedView>> axes = view.AlongAxes(tensor.shape);
  if (!axes) return std::nullopt;
  int64_t covered = 1;
  const auto along = [&](int label) {
    const auto axis = std::ranges::find(tensor.labels, label) - tensor.labels.begin();
    if (axis == tensor.shape.rank() || tensor.shape[axis] == 1) return StridedView().Append({extents[label], 0});
    covered *= extents[label];
    return (*axes)[axis];
  };
  StridedView heads{view.offset};
  for (const int label : labels.heads) heads.Append(along(label));
  const std::optional<int64_t> row_stride = along(labels.rows).OnlyStride(0);
  const std::optional<int64_t> column_stride = along(labels.columns).OnlyStride(1);
  if (!row_stride || !column_stride || covered != tensor.shape.size()) return std::nullopt;
  return {{heads, *row_stride, *column_stride}};
}

HeadLabels LabelsOfScores(const std::vector<int>& labels) {
  return {{labels.begin(), labels.end() - 2}, labels.end()[-2], labels.back()};
}

bool Has(const LabelledShape& tensor, int label) { return std::ranges::count(tensor.labels, label) > 0; }

// The last label of `tensor` that `other` lacks.
std::optional<int> OwnLabel(const LabelledShape& tensor, const LabelledShape& other) {
  const auto own =
      std::find_if(tensor.labels.rbegin(), tensor.labels.rend(), [&](int label) { return !Has(other, label); });
  return own == tensor.labels.rend() ? std::nullopt : std::optional(*own);
}

class AttentionFuser {
 public:
  AttentionFuser(Editor& editor, int softmax)
      : editor_(editor), softmax_(softmax), scores_(editor.info({softmax, 0}).shape) {}

  void Run() {
    std::vector<int> before;
    std::vector<int> after;
    const int first = FindScoring(editor_.node(softmax_).inputs[0].node, before);
    int weights = softmax_;
    while (after.size() < kLongestChain && KeepsScores(editor_.OnlyReader(weights)))
      after.push_back(weights = editor_.OnlyReader(weights));
    const int second = editor_.OnlyReader(weights);
    if (first == Editor::kNone || !IsMatMul(second) || !PlaceQueryAndKey(first) ||
        !PlaceValueAndResult(second, weights))
      return;
    for (const std::vector<int>* chain : {&before, &after}) {
      for (const int step : *chain) AddOperands(step, first, *chain);
    }
    layout().before = ProgramOfChain(before, first);
    layout().after = ProgramOfChain(after, softmax_);
    if (editor_.context().use != kCpuRuns &&
        (!layout().after.empty() || std::max(layout().depth, layout().value_depth) > kDeepestAttentionOnGpu))
      return;
    parameters_->shape = editor_.info({last_, 0}).shape;
    const auto operands = std::ssize(layout().operands);
    editor_.Fuse(last_, {ops::kAttention, inputs_, {{"N", operands}}, parameters_});
    editor_.NameAfter(last_, softmax_);
  }

 private:
  static constexpr size_t kLongestChain = 10;

  cpu::AttentionLayout& layout() { return parameters_->layout; }

  bool IsMatMul(int index) const {
    if (!editor_.IsSound(index, ops::kMatMul, ops::kBatchMatMulV2, ops::kEinsum)) return false;
    const auto is_fit = [](const TensorInfo& info) { return info.dtype == DType::kFloat32 && info.shape.size() > 0; };
    const FlowNode& node = editor_.node(index);
    return node.inputs.size() == 2 && is_fit(editor_.info(node.inputs[0])) && is_fit(editor_.info(node.inputs[1])) &&
           is_fit(node.outputs[0]);
  }

  // Only the axes of the heads may be reshaped.
  bool HasScores(Port port) const {
    const Shape& shape = editor_.info(port).shape;
    return shape.rank() >= 2 && shape.size() == scores_.size() && shape.Slice(-2) == scores_.Slice(-2);
  }

  bool KeepsScores(int index) const {
    if (!editor_.IsSound(index, ops::kElementwise) && !IsFixedView(editor_, index)) return false;
    return HasScores({index, 0}) && std::ranges::all_of(editor_.node(index).inputs,
                                                        [&](Port port) { return editor_.info(port).shape.is_known(); });
  }

  // The matmul from which a chain of steps makes the node, each read only by the next. They are added to `chain`.
  int FindScoring(int index, std::vector<int>& chain, size_t depth = 0) {
    if (editor_.OnlyReader(index) == Editor::kNone || editor_.node(index).outputs.empty() || !HasScores({index, 0}))
      return Editor::kNone;
    if (IsMatMul(index)) return index;
    if (depth == kLongestChain || !KeepsScores(index)) return Editor::kNone;
    for (const Port port : editor_.node(index).inputs) {
      const int matmul = FindScoring(port.node, chain, depth + 1);
      if (matmul == Editor::kNone) continue;
      chain.push_back(index);
      return matmul;
    }
    return Editor::kNone;
  }

  LabelledMatMul LabelsOf(int matmul) const {
    NodeState state = StateOf(editor_.flow(), editor_.node(matmul), editor_.context().environment);
    return LabelMatMul(PrepareContext(state));
  }

  // Takes the input from the earliest tensor in which its heads are matrices.
  bool Place(int matmul, int input, const LabelledMatMul& labels, const HeadLabels& wanted, bool needs_rows,
             cpu::HeadMatrices& matrices) {
    const LabelledShape& tensor = labels.inputs[input];
    if (!Has(tensor, wanted.rows) || !Has(tensor, wanted.columns)) return false;
    for (const auto& [source, view] : PlacementsOf(editor_, editor_.node(matmul).inputs[input])) {
      const std::optional<cpu::HeadMatrices> found = AsHeads(view, tensor, wanted, labels.extents);
      if (!found || (found->column_stride != 1 && (needs_rows || found->row_stride != 1))) continue;
      matrices = *found;
      inputs_.push_back(source);
      return true;
    }
    return false;
  }

  bool PlaceQueryAndKey(int matmul) {
    const LabelledMatMul labels = LabelsOf(matmul);
    const auto [heads, queries, keys] = LabelsOfScores(labels.output.labels);
    const int query = Has(labels.inputs[0], queries) ? 0 : 1;
    const std::optional<int> depth = OwnLabel(labels.inputs[query], labels.output);
    if (!depth || HasRepeats(labels.output)) return false;
    layout().queries = scores_[-2];
    layout().keys = scores_[-1];
    layout().heads = scores_.Slice(0, -2).size();
    layout().depth = labels.extents[*depth];
    return Place(matmul, query, labels, {heads, queries, *depth}, true, layout().query) &&
           Place(matmul, 1 - query, labels, {heads, keys, *depth}, false, layout().key);
  }

  static bool HasRepeats(const LabelledShape& tensor) {
    return std::ranges::any_of(tensor.labels, [&](int label) { return std::ranges::count(tensor.labels, label) > 1; });
  }

  bool PlaceValueAndResult(int matmul, int weights) {
    const LabelledMatMul labels = LabelsOf(matmul);
    const int value = editor_.node(matmul).inputs[0].node == weights ? 1 : 0;
    const LabelledShape& scores = labels.inputs[1 - value];
    const auto [heads, queries, keys] = LabelsOfScores(scores.labels);
    const std::optional<int> depth = OwnLabel(labels.inputs[value], scores);
    if (!depth || HasRepeats(scores) || Has(labels.output, keys) ||
        Shape(Pick(labels.extents, scores.labels)) != scores.shape)
      return false;
    layout().value_depth = labels.extents[*depth];
    // Otherwise something is summed over too.
    if (labels.output.shape.size() != layout().heads * layout().queries * layout().value_depth) return false;
    StridedView view = StridedView::Dense(labels.output.shape.size());
    for (int node = matmul;;) {
      const std::optional<cpu::HeadMatrices> found =
          AsHeads(view, labels.output, {heads, queries, *depth}, labels.extents);
      if (found && found->column_stride == 1) {
        layout().out = *found;
        last_ = node;
      }
      node = editor_.OnlyReader(node);
      const std::optional<StridedView> step = PlacementInResult(editor_, node);
      const std::optional<StridedView> further = step ? step->Select(view) : std::nullopt;
      if (!further) break;
      view = *further;
    }
    return last_ != Editor::kNone && Place(matmul, value, labels, {heads, keys, *depth}, false, layout().value);
  }

  static bool IsInChain(Port port, int start, const std::vector<int>& chain) {
    return port.node == start || std::ranges::count(chain, port.node) > 0;
  }

  // Each use is an operand of its own, since reshapes between the steps change how a tensor broadcasts.
  void AddOperands(int step, int matmul, const std::vector<int>& chain) {
    if (!editor_.node(step).Is(ops::kElementwise)) return;
    const Shape& shape = editor_.info({step, 0}).shape;
    for (const Port port : editor_.node(step).inputs) {
      if (IsInChain(port, matmul, chain) || port.node == softmax_) continue;
      const std::vector<int64_t> strides = cpu::Layout::Broadcast(editor_.info(port).shape, shape.rank()).strides;
      cpu::HeadMatrices& matrices =
          layout().operands.emplace_back(cpu::HeadMatrices{{}, strides.end()[-2], strides.back()});
      for (int axis = 0; axis < shape.rank() - 2; ++axis) matrices.heads.Append({shape[axis], strides[axis]});
      inputs_.push_back(port);
    }
  }

  // Takes the operands in the order in which they were added.
  FloatProgram ProgramOfChain(const std::vector<int>& chain, int start) {
    FloatProgram program;
    for (const int step : chain) {
      if (!editor_.node(step).Is(ops::kElementwise)) continue;
      const int scores = program.empty() ? 0 : static_cast<int>(layout().operands.size() + program.size());
      std::vector<int> values;
      for (const Port port : editor_.node(step).inputs)
        values.push_back(IsInChain(port, start, chain) ? scores : 1 + operands_taken_++);
      program.push_back({*editor_.FunctionOf(step), values.front(), values[values.size() / 2], values.back()});
    }
    return program;
  }

  Editor& editor_;
  const int softmax_;
  const Shape scores_;
  const std::shared_ptr<AttentionParameters> parameters_ = std::make_shared<AttentionParameters>();
  std::vector<Port> inputs_;
  int last_ = Editor::kNone;  // The node whose place it takes.
  int operands_taken_ = 0;
};

}  // namespace

void FuseAttention(Editor& editor) {
  constexpr int64_t kLeastScores = 8;  // Of a head. Fewer do not repay setting it up.
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!editor.IsSound(i, ops::kSoftmax)) continue;
    const TensorInfo& scores = editor.info({i, 0});
    if (scores.dtype == DType::kFloat32 && scores.shape.rank() >= 2 && scores.shape.size() > 0 &&
        scores.shape.Slice(-2).size() >= kLeastScores)
      AttentionFuser(editor, i).Run();
  }
}

}  // namespace tensorctl
