#include "lib/export/expansions/expansion.h"

#include <algorithm>

#include "lib/base/cast.h"

namespace tensorctl::exporter {

const Expansion* ExpansionOf(const FlowNode& node) {
  for (const auto table : {ArithmeticExpansions, ArrayExpansions, ImageExpansions, LayerExpansions, ListExpansions,
                           QuantizedExpansions, ScatterExpansions, SignalExpansions, SuppressionExpansions}) {
    for (const Expansion& row : table()) {
      if (node.Is(OpHandle{row.op})) return &row;
    }
  }
  return nullptr;
}

Expr Filled(const Expr& beside, const Extents& shape, DType dtype, double value) {
  if (!kPlainTypes.contains(dtype)) FailUnsupported("it cannot be written for {}", dtype);
  return Apply("Fill", {VectorOf(beside, shape), ConstantBeside(beside, Cast(Tensor::Scalar(value), dtype))});
}

Expr WithShape(const Expr& x, const Shape& shape) {
  return MergeShapes(x.shape(), shape, "shapes") == x.shape() ? x : Apply("EnsureShape", {x}, {{"shape", shape}});
}

Extent ElementOf(const Expr& vector, int64_t index) {
  if (const auto known = vector.info.KnownElements(); known && known->at(index)) return *known->at(index);
  return Gather(vector.shape().rank() == 1 ? vector : Reshape(vector, {-1}), IntBeside(vector, index), 0);
}

bool CountsUp(const NodeView& view, int input) {
  if (view.ValueAt(input)) {
    return kIndexTypes.contains(view.dtype(input)) &&
           view.IntsAt(input) == AxesFrom(0, static_cast<int>(view.shape(input).size()));
  }
  const NodeView range = view.Producer(input);
  return range.Is(ops::kRange) && range.NumberAt(0) == 0 && range.NumberAt(2) == 1;
}

void RequireFloats(const Expr& x) {
  if (!kFloats.contains(x.dtype())) FailUnsupported("it cannot be written for {}", x.dtype());
}

}  // namespace tensorctl::exporter
