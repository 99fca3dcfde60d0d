#include "lib/ops/fused/composites.h"

#include "lib/analysis/flow_stages.h"

namespace tensorctl {
namespace {

// The pieces wait for what the composite waited for.
Port AddPieces(Flow& flow, int index) {
  const FlowNode source = flow.nodes[index];
  std::vector<Port> values = source.inputs;
  for (Piece& piece : PiecesOf(source, values.size())) {
    std::vector<Port> inputs;
    inputs.reserve(piece.operands.size());
    for (const size_t operand : piece.operands) inputs.push_back(values[operand]);
    FlowNode node = piece.value ? MakeConstant(source.name, piece.value)
                                : MakeNode(source.name, piece.op, std::move(inputs), std::move(piece.attrs));
    if (!piece.value) node.control_inputs = source.control_inputs;
    node.origin = source.origin;
    node.is_intermediate = true;
    values.push_back(flow.Add(std::move(node)));
  }
  return values.back();
}

}  // namespace

void DecomposeComposites(Flow& flow, Findings& findings) {
  for (int i = 0, count = static_cast<int>(flow.nodes.size()); i < count; ++i) {
    if (flow.nodes[i].is_broken || !flow.nodes[i].Is(OpRole::kComposite)) continue;
    try {
      const Port result = AddPieces(flow, i);
      Rebuild(flow.nodes[i], ops::kIdentity, {result});
    } catch (const Error& error) {
      ReportBroken(flow.nodes[i], error.kind() == ErrorKind::kUnsupported ? "unsupported-op" : "bad-node", error,
                   findings);
    }
  }
}

}  // namespace tensorctl
