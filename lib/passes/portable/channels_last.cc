// TensorFlow's CPU kernels for these ops take only channels last.
//
//   Conv2D(x, NCHW)   =>   Transpose(Conv2D(Transpose(x), NHWC))
#include <algorithm>

#include "lib/passes/editor.h"
#include "lib/passes/portable/channels_last.h"

namespace tensorctl {
namespace {

void RotateAxes(AttrMap& attrs, int rank) {
  for (const char* name : {"strides", "ksize", "dilations", "explicit_paddings"}) {
    if (attrs.Find(name) == nullptr) continue;
    std::vector<int64_t> values = attrs.Ints(name);
    const auto per_axis = std::ssize(values) / rank;
    std::rotate(values.begin() + per_axis, values.begin() + 2 * per_axis, values.end());
    attrs.Set(name, Attr::ListOf(values));
  }
}

void WrapInTransposes(Editor& editor, int index) {
  const FlowNode node = editor.node(index);
  const bool is_3d = node.attrs.String("data_format") == "NCDHW";
  const std::vector<int32_t> to_last = is_3d ? std::vector{0, 2, 3, 4, 1} : std::vector{0, 2, 3, 1};
  const std::vector<int32_t> to_first = is_3d ? std::vector{0, 4, 1, 2, 3} : std::vector{0, 3, 1, 2};
  Operation last{{node.op->name}, node.inputs, node.attrs};
  last.attrs.Set("data_format", std::string(is_3d ? "NDHWC" : "NHWC"));
  RotateAxes(last.attrs, static_cast<int>(to_last.size()));

  const Port order = editor.AddConstant(index, Tensor::Vector(to_last));
  const bool is_transposed =
      node.Is(ops::kConv2DBackpropInput, ops::kConv3DBackpropInputV2, ops::kDepthwiseConv2dNativeBackpropInput);
  Port& image = last.inputs[is_transposed ? 2 : 0];
  image = editor.Add(index, {ops::kTranspose, {image, order}});
  // Sizes that are only the spatial ones have no layout.
  if (is_transposed && editor.info(node.inputs[0]).shape.size() != std::ssize(to_last) - 2)
    last.inputs[0] = editor.Add(index, {ops::kGather, {node.inputs[0], order}});
  const Port result = editor.Add(index, std::move(last));
  editor.Fuse(index, {ops::kTranspose, {result, editor.AddConstant(index, Tensor::Vector(to_first))}});
}

}  // namespace

bool NeedsChannelsLast(const OpDef& op, const AttrMap& attrs) {
  constexpr OpHandle kNeedy[] = {ops::kConv2D,
                                 ops::kConv2DBackpropInput,
                                 ops::kConv3D,
                                 ops::kConv3DBackpropInputV2,
                                 ops::kDepthwiseConv2dNative,
                                 ops::kDepthwiseConv2dNativeBackpropInput,
                                 ops::kAvgPool,
                                 ops::kAvgPool3D,
                                 ops::kMaxPool,
                                 ops::kMaxPool3D,
                                 ops::kDepthToSpace,
                                 ops::kSpaceToDepth};
  const auto* format = attrs.FindAs<std::string>("data_format");
  return format != nullptr && (*format == "NCHW" || *format == "NCDHW") &&
         std::ranges::any_of(kNeedy, [&](OpHandle handle) { return op.Is(handle); });
}

// For a file dead nodes too, since TensorFlow makes their kernels all the same. A run waits until the shapes have been
// checked, so that a fault is reported in the file's own layout.
void PutChannelsLast(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    const FlowNode& node = editor.node(i);
    if (node.is_broken || !NeedsChannelsLast(*node.op, node.attrs)) continue;
    const auto is_known = [&](Port port) { return editor.info(port).shape.size() > 0; };
    const bool is_checked = editor.context().use == kExporting || std::ranges::all_of(node.inputs, is_known);
    if (editor.context().use == kRepairing || (editor.IsSound(i) && is_checked)) WrapInTransposes(editor, i);
  }
}

}  // namespace tensorctl
