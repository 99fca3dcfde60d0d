#include "lib/formats/quantization_attrs.h"

#include <algorithm>
#include <cmath>

#include "lib/base/function_ref.h"

namespace tensorctl {
namespace {

constexpr std::string_view kScalesAttr = "_tensorctl_scales";  // 0 for an output that is not quantized.
constexpr std::string_view kZeroPointsAttr = "_tensorctl_zero_points";

void ForEachIntegerEnd(Model& model, FunctionRef<void(const TensorName&, Node&)> visit) {
  for (const Signature& signature : model.signatures) {
    for (const auto* entries : {&signature.inputs, &signature.outputs}) {
      for (const Signature::Entry& entry : *entries) {
        if (!DTypeSet{DType::kUnknown, DType::kInt8, DType::kUInt8, DType::kInt16}.contains(entry.dtype)) continue;
        const TensorName name = TensorName::Parse(entry.tensor);
        const auto node = std::ranges::find(model.graph.nodes, name.node, &Node::name);
        if (node != model.graph.nodes.end() && name.output >= 0) visit(name, *node);
      }
    }
  }
}

AttrList ListIn(const Node& node, std::string_view name) {
  const auto* list = node.attrs.FindAs<AttrList>(name);
  return list != nullptr ? *list : AttrList();
}

}  // namespace

void WriteQuantizationAttrs(Model& model) {
  ForEachIntegerEnd(model, [&](const TensorName& name, Node& node) {
    const Quantization* quantization = model.QuantizationOf(ToString(name));
    if (quantization == nullptr || quantization->is_per_channel()) return;
    const auto put = [&](std::string_view attr, const Attr& value, const Attr& none) {
      AttrList list = ListIn(node, attr);
      list.resize(std::max<size_t>(list.size(), name.output + 1), none);
      list[name.output] = value;
      node.attrs.Set(attr, std::move(list));
    };
    put(kScalesAttr, quantization->scale(), 0.0F);
    put(kZeroPointsAttr, int64_t{quantization->zero_point()}, int64_t{0});
  });
}

void ReadQuantizationAttrs(Model& model) {
  ForEachIntegerEnd(model, [&](const TensorName& name, const Node& node) {
    const AttrList scales = ListIn(node, kScalesAttr);
    const AttrList zero_points = ListIn(node, kZeroPointsAttr);
    if (name.output >= std::min(std::ssize(scales), std::ssize(zero_points))) return;
    const auto* scale = scales[name.output].get_if<float>();
    const auto* zero_point = zero_points[name.output].get_if<int64_t>();
    if (scale != nullptr && zero_point != nullptr && *scale > 0 && std::isfinite(*scale))
      model.quantizations[ToString(name)] = {{*scale}, {static_cast<int32_t>(*zero_point)}};
  });
}

}  // namespace tensorctl
