// As in DenseNet and in pre-activation ResNets. Each task makes the rows that it is about to multiply, in its own
// cache.
//
//   @Conv<1x1>(@Elementwise<mul, add, relu>(ConcatV2(ConcatV2(a, b), c)), w)   =>   @PrologueConv(w, a, b, c)
#include "lib/ops/fused/elementwise.h"
#include "lib/ops/fused/prologue.h"
#include "lib/passes/device/conv_geometry.h"

namespace tensorctl {
namespace {

// Fills `values` from a constant that has one value, or one per channel.
bool ReadPerChannel(const Editor& editor, Port port, std::span<float> values) {
  const Tensor* constant = editor.ConstantAt(port);
  if (constant == nullptr) return false;
  const Tensor aligned = constant->Aligned();
  if (aligned.size() == 1) std::ranges::fill(values, aligned.scalar<float>());
  if (aligned.size() == 1) return true;
  if (aligned.size() != std::ssize(values) || aligned.dim(-1) != aligned.size()) return false;
  std::ranges::copy(aligned.values<float>(), values.begin());
  return true;
}

// If the node's program is a scale, a bias and an activation of its first input, or some of those.
std::optional<cpu::Epilogue> AsEpilogue(const Editor& editor, int index) {
  using enum FloatFunction;
  const FlowNode& node = editor.node(index);
  if (!editor.IsSound(index, ops::kElementwise) || editor.info(node.inputs[0]).shape != node.outputs[0].shape)
    return std::nullopt;
  const int64_t channels = node.outputs[0].shape[-1];
  const FloatProgram program = ProgramOf(node);
  cpu::Epilogue epilogue(channels);
  size_t next = 0;
  const auto reads_last = [&] {
    return next < program.size() &&
           program[next].first == (next == 0 ? 0 : std::ssize(node.inputs) + static_cast<int>(next) - 1);
  };
  for (const auto& [function, values] : {std::pair(kMul, &epilogue.scale), std::pair(kAdd, &epilogue.bias)}) {
    if (reads_last() && program[next].function == function && program[next].second < std::ssize(node.inputs) &&
        ReadPerChannel(editor, node.inputs[program[next].second], std::span(*values).first(channels)))
      ++next;
  }
  if (reads_last() && ArityOf(program[next].function) == 1) epilogue.activation = program[next++].function;
  if (epilogue.activation == kRelu) {
    epilogue.low = 0;
    epilogue.activation = kIdentity;
  }
  return next == program.size() ? std::optional(std::move(epilogue)) : std::nullopt;
}

class PrologueFuser {
 public:
  explicit PrologueFuser(Editor& editor) : editor_(editor), dissolves_(editor.size()) {
    for (int i = editor.size() - 1; i >= 0; --i) dissolves_[i] = Dissolves(i);
  }

  void Fuse(int conv) {
    if (!IsCandidate(conv)) return;
    const FlowNode& node = editor_.node(conv);
    Port input = node.inputs[0];
    cpu::Epilogue prologue(editor_.info(input).shape[-1]);
    if (!dissolves_[input.node]) return;
    if (std::optional<cpu::Epilogue> before = AsEpilogue(editor_, input.node)) {
      prologue = std::move(*before);
      input = editor_.producer(input).inputs[0];
    }
    std::vector<Port> inputs = {node.inputs[1]};
    for (std::vector<Port> waiting = {input}; !waiting.empty();) {
      const Port piece = waiting.back();
      waiting.pop_back();
      const FlowNode& maker = editor_.producer(piece);
      if (dissolves_[piece.node] && maker.Is(ops::kConcatV2) && inputs.size() + waiting.size() < kMostPieces) {
        waiting.insert(waiting.end(), maker.inputs.rbegin() + 1, maker.inputs.rend());
      } else {
        inputs.push_back(piece);
      }
    }
    AttrMap attrs = {{"N", std::ssize(inputs) - 1}, {"residuals", node.attrs.Int("residuals")}};
    if (HasResidual(node)) inputs.push_back(node.inputs.back());
    editor_.Fuse(conv,
                 {ops::kPrologueConv, std::move(inputs), std::move(attrs),
                  std::make_shared<PrologueParameters>(*node.ParametersAs<FusedParameters>(), std::move(prologue))});
  }

 private:
  static constexpr size_t kMostPieces = 128;

  // With far more filters than pixels, tasks share out the filters, and each would make all the rows.
  bool IsCandidate(int conv) const {
    const std::optional<ConvShape> shape = GeometryOf(editor_, conv, ops::kFusedConv);
    return IsPointwise(shape) && shape->channels >= cpu::kMostLanes && shape->filters <= 6 * shape->output_pixels();
  }

  // Whether the node need not be stored: one convolution takes it in, and whatever else reads it dissolves too.
  bool Dissolves(int index) {
    if (!editor_.IsSound(index, ops::kElementwise, ops::kConcatV2) || editor_.IsExposed(index)) return false;
    const FlowNode& node = editor_.node(index);
    const TensorInfo& result = node.outputs[0];
    if (result.dtype != DType::kFloat32 || result.shape.rank() != 4 || result.shape.size() <= 0) return false;
    const std::vector<int> readers = editor_.ReadersOf(index);
    const auto takes_in = [&](int reader) {
      return IsCandidate(reader) && editor_.node(reader).inputs.back().node != index;
    };
    if (node.Is(ops::kElementwise)) return readers.size() == 1 && takes_in(readers[0]) && AsEpilogue(editor_, index);
    const auto is_piece = [&](Port port) {
      const TensorInfo& piece = editor_.info(port);
      return !piece.value && piece.shape.size() > 0 && piece.shape.Slice(0, -1) == result.shape.Slice(0, -1);
    };
    return editor_.ConstantAt(node.inputs.back()) != nullptr &&
           std::all_of(node.inputs.begin(), node.inputs.end() - 1, is_piece) &&
           editor_.info(node.inputs[0]).shape[-1] < result.shape[-1] && std::ranges::count_if(readers, takes_in) <= 1 &&
           std::ranges::all_of(readers, [&](int reader) { return dissolves_[reader] || takes_in(reader); });
  }

  Editor& editor_;
  std::vector<bool> dissolves_;  // By node.
};

}  // namespace

void FusePrologues(Editor& editor) {
  PrologueFuser fuser(editor);
  for (int i = 0; i < editor.size(); ++i) fuser.Fuse(i);
}

}  // namespace tensorctl
