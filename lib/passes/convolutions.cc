// Rewrites that span several fused convolutions.
#include <algorithm>

#include "lib/ops/fused/separable.h"
#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

// Nothing unless the node is that op over height and width, with all its shapes known.
std::optional<ConvShape> GeometryOf(const Flow& flow, int index, std::string_view op) {
  if (index == Readers::kOutside) return std::nullopt;
  const FlowNode& node = flow.nodes[index];
  if (!IsSound(node) || !node.Is(op)) return std::nullopt;
  const Shape& image = flow.info(node.inputs[0]).shape;
  if (image.rank() != 4 || image.size() <= 0 || node.outputs[0].shape.size() <= 0) return std::nullopt;
  return StageShape(node.attrs, op == "@DepthwiseConv", image, flow.info(node.inputs[1]).shape);
}

bool HasResidual(const FlowNode& node) { return node.attrs.Int("residuals") > 0; }

// An epilogue may have taken in a reshape.
bool KeepsItsShape(const FlowNode& node, const ConvShape& shape) { return node.outputs[0].shape == ResultOf(shape); }

bool HasOneTap(const ConvShape& shape) {
  return shape.groups == 1 && std::ranges::all_of(shape.axes, [](const WindowAxis& axis) {
           return axis.taps == 1 && axis.pad_before == 0 && axis.output == CeilDiv(axis.input, axis.stride);
         });
}

bool IsPointwise(const std::optional<ConvShape>& shape) {
  return shape && HasOneTap(*shape) && shape->height().stride == 1 && shape->width().stride == 1;
}

Attr PerAxis(int64_t height, int64_t width) { return Attr::ListOf(std::vector<int64_t>{1, height, width, 1}); }

// The steps with which all readers skip over the node's pixels, if they all do so alike.
std::optional<std::array<int64_t, 2>> CommonSteps(const Flow& flow, const Readers& readers, int index) {
  std::optional<std::array<int64_t, 2>> common;
  for (const int reader : readers.of(index)) {
    const std::optional<ConvShape> shape = GeometryOf(flow, reader, "@Conv");
    if (!shape || !HasOneTap(*shape) || IsPointwise(shape)) return std::nullopt;
    const std::vector<Port>& inputs = flow.nodes[reader].inputs;
    const std::array steps = {shape->height().stride, shape->width().stride};
    if (inputs[0].node != index || inputs.back().node == index || steps != common.value_or(steps)) return std::nullopt;
    common = steps;
  }
  return common;
}

void Skip(Flow& flow, int index, const ConvShape& shape, std::array<int64_t, 2> steps) {
  const Shape result = {shape.batch, CeilDiv(shape.height().output, steps[0]), CeilDiv(shape.width().output, steps[1]),
                        shape.filters};
  if (HasResidual(flow.nodes[index])) {
    FlowNode picked = MakeNode(
        flow.nodes[index].name, "MaxPool", {flow.nodes[index].inputs.back()},
        {{"ksize", PerAxis(1, 1)}, {"strides", PerAxis(steps[0], steps[1])}, {"padding", std::string("VALID")}});
    picked.outputs[0] = {DType::kFloat32, result};
    const Port port = flow.Add(std::move(picked));
    flow.nodes[index].inputs.back() = port;
  }
  std::vector<int64_t> pads = {0, 0};
  for (const WindowAxis& axis : {shape.height(), shape.width()})
    pads.insert(pads.end(), {axis.pad_before, std::max<int64_t>(axis.reach() - axis.pad_before - axis.input, 0)});
  pads.insert(pads.end(), {0, 0});
  FlowNode& node = flow.nodes[index];
  node.attrs.Set("strides", PerAxis(shape.height().stride * steps[0], shape.width().stride * steps[1]));
  node.attrs.Set("padding", std::string("EXPLICIT"));
  node.attrs.Set("explicit_paddings", Attr::ListOf(pads));
  node.attrs.Set("shape", result);
  node.outputs[0].shape = result;
}

class SeparableFuser {
 public:
  SeparableFuser(Flow& flow, const Readers& readers, int depthwise, const ConvShape& shape)
      : flow_(flow), readers_(readers), stages_{kNone, depthwise, kNone}, flops_(shape.flops()) {}

  void Run() {
    FindExpansion();
    FindProjection();
    const int mean = stages_[2] == kNone ? FindMean() : kNone;
    if (stages_[0] == kNone && stages_[2] == kNone && mean == kNone) return;
    const int last = stages_[2] != kNone ? stages_[2] : stages_[1];
    FlowNode& heir = flow_.nodes[last];
    std::vector<Port> inputs;
    AttrMap attrs = {{"residuals", heir.attrs.Int("residuals")},
                     {"averages", int64_t{mean != kNone ? 1 : 0}},
                     {"shape", heir.outputs[0].shape},
                     {"flops", static_cast<float>(flops_)}};
    for (int i = 0; i < std::ssize(stages_); ++i) {
      if (stages_[i] == kNone) continue;
      const FlowNode& stage = flow_.nodes[stages_[i]];
      if (inputs.empty()) inputs.push_back(stage.inputs[0]);
      inputs.push_back(stage.inputs[1]);
      attrs.Set(kSeparableStages[i], FunctionName{stage.op_name, std::make_shared<AttrMap>(stage.attrs)});
      InheritControlInputs(heir, stage);
    }
    attrs.Set("stages", std::ssize(inputs) - 1);
    if (HasResidual(heir)) inputs.push_back(heir.inputs.back());
    if (mean != kNone) attrs.Set("mean_shape", flow_.info({mean, 0}).shape);
    heir.name = depthwise().name;
    Rebuild(heir, kSeparableOp, std::move(inputs), std::move(attrs));
    if (mean == kNone) return;
    heir.outputs[1] = flow_.info({mean, 0});
    InheritControlInputs(flow_.nodes[mean], flow_.nodes[flow_.nodes[mean].inputs[1].node]);
    Rebuild(flow_.nodes[mean], "Identity", {{last, 1}}, {{"T", DType::kFloat32}});
  }

 private:
  static constexpr int kNone = -1;

  const FlowNode& depthwise() const { return flow_.nodes[stages_[1]]; }

  void FindExpansion() {
    const int index = depthwise().inputs[0].node;
    const std::optional<ConvShape> shape = GeometryOf(flow_, index, "@Conv");
    // With more taps and many channels, Winograd's form saves more.
    constexpr int64_t kMostChannelsWithTaps = 15;
    if (!shape || readers_.Only(index) != stages_[1] || shape->groups != 1 || HasResidual(flow_.nodes[index]) ||
        !KeepsItsShape(flow_.nodes[index], *shape) || (shape->taps() > 1 && shape->channels > kMostChannelsWithTaps))
      return;
    stages_[0] = index;
    flops_ += shape->flops();
  }

  void FindProjection() {
    const int index = readers_.Only(stages_[1]);
    const std::optional<ConvShape> shape = GeometryOf(flow_, index, "@Conv");
    if (!IsPointwise(shape) || flow_.nodes[index].inputs[0].node != stages_[1] || HasResidual(depthwise())) return;
    // A wider result is better kept in the cache by the depthwise convolution that reads it, if there is one.
    if (shape->filters > shape->channels && GeometryOf(flow_, readers_.Only(index), "@DepthwiseConv")) return;
    stages_[2] = index;
    flops_ += shape->flops();
  }

  int FindMean() const {
    for (const int index : readers_.of(stages_[1])) {
      if (index == Readers::kOutside || !IsSound(flow_.nodes[index]) || !flow_.nodes[index].Is("Mean")) continue;
      const Tensor* axes = ConstantAt(flow_, flow_.nodes[index].inputs[1]);
      if (axes != nullptr && axes->ToInts() == std::vector<int64_t>{1, 2}) return index;
    }
    return kNone;
  }

  Flow& flow_;
  const Readers& readers_;
  std::array<int, std::size(kSeparableStages)> stages_;
  double flops_;
};

}  // namespace

// From the last node back, so that a pointwise convolution that has taken steps passes them on.
void SkipUnreadPixels(Flow& flow) {
  constexpr int64_t kLargestStep = 1 << 15;
  const Readers readers(flow);
  const auto count = static_cast<int>(flow.nodes.size());
  std::vector<bool> is_picked(count);  // Has a reader that `readers` does not know.
  for (int i = count - 1; i >= 0; --i) {
    const std::optional<ConvShape> shape = GeometryOf(flow, i, "@Conv");
    if (!shape || is_picked[i] || !KeepsItsShape(flow.nodes[i], *shape)) continue;
    const std::optional<std::array<int64_t, 2>> steps = CommonSteps(flow, readers, i);
    if (!steps || std::max({(*steps)[0], (*steps)[1], shape->height().stride, shape->width().stride}) > kLargestStep)
      continue;
    if (HasResidual(flow.nodes[i])) is_picked[flow.nodes[i].inputs.back().node] = true;
    Skip(flow, i, *shape, *steps);
    for (const int reader : readers.of(i)) {
      AttrMap& attrs = flow.nodes[reader].attrs;
      attrs.Set("strides", PerAxis(1, 1));
      attrs.Set("padding", std::string("VALID"));
      attrs.Erase("explicit_paddings");
    }
  }
}

void FuseSeparables(Flow& flow) {
  // Smaller images leave a GEMM too few rows; in a batch they are better served all at once.
  constexpr int64_t kLeastSide = 4;
  const Readers readers(flow);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const std::optional<ConvShape> shape = GeometryOf(flow, i, "@DepthwiseConv");
    if (shape && shape->filters == shape->channels && KeepsItsShape(flow.nodes[i], *shape) &&
        std::min(shape->height().output, shape->width().output) >= kLeastSide)
      SeparableFuser(flow, readers, i, *shape).Run();
  }
}

void FuseGates(Flow& flow) {
  const Readers readers(flow);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const std::optional<ConvShape> shape = GeometryOf(flow, i, "@Conv");
    if (!IsPointwise(shape)) continue;
    FlowNode& node = flow.nodes[i];
    const FlowNode& product = flow.nodes[node.inputs[0].node];
    if (FunctionOf(product) != FloatFunction::kMul || readers.Only(node.inputs[0].node) != i) continue;
    const auto is_gate = [&](Port port) { return flow.info(port).shape == Shape{shape->batch, 1, 1, shape->channels}; };
    const int gate = is_gate(product.inputs[1]) ? 1 : 0;
    const Port image = product.inputs[1 - gate];
    if (!is_gate(product.inputs[gate]) || flow.info(image).shape != product.outputs[0].shape) continue;
    std::vector<Port> inputs = node.inputs;
    inputs[0] = image;
    inputs.insert(inputs.begin() + 2, product.inputs[gate]);
    InheritControlInputs(node, product);
    Rebuild(node, "@GatedConv", std::move(inputs), node.attrs);
  }
}

}  // namespace tensorctl
