// TFLite stores a filter with its filters first. Folding the transpose would copy every weight of the model, whereas a
// fused convolution packs them from where they lie.
//
//   Conv2D(x, Transpose(w, [1, 2, 3, 0]))   =>   Conv2D(x, @FiltersLast(w))
#include "lib/passes/stored/integer_nodes.h"

namespace tensorctl {

void KeepFiltersStored(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (!editor.IsSound(i, ops::kTranspose) || editor.IsExposed(i) || editor.node(i).outputs[0].value) continue;
    const Tensor* stored = editor.ConstantAt(editor.node(i).inputs[0]);
    const Tensor* order = editor.ConstantAt(editor.node(i).inputs[1]);
    const auto takes_filter = [&](int reader) {
      return editor.IsSound(reader, ops::kConv2D) && editor.node(reader).inputs[0].node != i &&
             editor.node(reader).attrs.String("data_format") == "NHWC";
    };
    if (stored != nullptr && stored->dtype() == DType::kFloat32 && order != nullptr &&
        order->ToInts() == std::vector<int64_t>{1, 2, 3, 0} && std::ranges::all_of(editor.ReadersOf(i), takes_filter))
      editor.Fuse(i, {ops::kFiltersLast, {editor.node(i).inputs[0]}});
  }
}

}  // namespace tensorctl
