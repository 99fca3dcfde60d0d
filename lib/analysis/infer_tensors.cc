#include "lib/analysis/infer_tensors.h"

#include "lib/analysis/propagate.h"

namespace tensorctl {

std::vector<TensorInfo> InferTensors(const Graph& graph, const std::vector<std::string>& tensors) {
  FlowRequest request{.outputs = tensors};
  for (const Node& node : graph.nodes) {  // As inputs they get the meaning that old graphs give an empty shape.
    if (Is(node, OpRole::kPlaceholder, ops::kPlaceholderWithDefault)) request.inputs.push_back(node.name + ":0");
  }
  Findings ignored;
  Flow flow = BuildFlow(graph, request, ignored);
  PropagateShapes(flow, DeclaredInputs(flow), Environment(), ignored);
  std::vector<TensorInfo> infos;
  infos.reserve(flow.outputs.size());
  for (Port port : flow.outputs) infos.push_back(flow.info(port));
  return infos;
}

}  // namespace tensorctl
