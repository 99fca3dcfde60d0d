#include <algorithm>

#include "lib/analysis/flow_stages.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {

int CountDataInputs(const Node& node) {
  return static_cast<int>(std::ranges::count_if(node.inputs, std::not_fn(IsControlInput)));
}

FlowNode InputFor(const Graph& graph, const Node& node, int output) {
  // Up to this version a Placeholder's empty shape could mean "unknown".
  constexpr int kLastVersionWithoutScalarPlaceholders = 21;
  DType dtype = DType::kUnknown;
  Shape shape = Shape::Unknown();
  OpNode bound{node.name, OpOf(node), node.attrs};
  try {
    if (bound.op != nullptr) {
      CompleteAttrs(bound, CountDataInputs(node));
      dtype = DeclaredType(SignatureOf(*bound.op).outputs, bound.attrs, output);
    }
    for (const char* name : {"output_types", "component_types", "Tout"}) {
      if (bound.op != nullptr || node.attrs.FindAs<AttrList>(name) == nullptr) continue;
      if (const std::vector<DType> dtypes = node.attrs.Types(name); output < std::ssize(dtypes)) dtype = dtypes[output];
    }
    if (bound.Is(OpRole::kPlaceholder, ops::kPlaceholderWithDefault)) shape = bound.attrs.ShapeValue("shape");
  } catch (const Error& error) {
    // The node is not going to run. The dtype will come from its consumers or from the feed.
    if (error.kind() == ErrorKind::kInternal) throw;
  }
  const bool is_old = graph.producer_version <= kLastVersionWithoutScalarPlaceholders;
  if (is_old && bound.op == &RowOf(ops::kPlaceholder) && shape.rank() == 0) shape = Shape::Unknown();
  FlowNode input = MakeInput(output == 0 ? node.name : fmt::format("{}:{}", node.name, output), dtype, shape);
  input.origin = {&node};
  return input;
}

}  // namespace tensorctl
