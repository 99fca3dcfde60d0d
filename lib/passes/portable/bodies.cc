// Each body is rewritten for what is known of its arguments in every call. A constant that then has no reader left is
// passed as an empty tensor, so that the file does not keep it.
//
//   While(i, w) { MatMul(x, Transpose(w)) }   =>   While(i, []) { MatMul(x, transposed w) }
#include <algorithm>

#include "lib/analysis/propagate.h"
#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

// A value that is computed outside was too large to store, so it must not be stored inside either.
std::vector<TensorInfo> KnownArguments(const Editor& editor, const FlowNode& node) {
  const std::span<const Port> ports = ArgumentsOf(node);
  std::vector<TensorInfo> arguments;
  for (size_t k = 0; k < ports.size(); ++k) {
    arguments.push_back(node.Is(OpRole::kLoop) ? node.outputs[k] : editor.info(ports[k]));
    if (editor.ConstantAt(ports[k]) == nullptr && editor.context().use == kOptimizing)
      arguments.back().value = Tensor();
  }
  return arguments;
}

// For each argument, whether a body does more with it than carry it round a loop.
void MarkRead(const Flow& body, bool is_loop_step, std::vector<bool>& is_read) {
  std::vector<int> uses(body.nodes.size());
  for (const FlowNode& node : body.nodes) {
    for (Port port : node.inputs) ++uses[port.node];
  }
  for (Port port : body.outputs) ++uses[port.node];
  for (size_t k = 0; k < is_read.size(); ++k) {
    const bool is_carried = is_loop_step && k < body.outputs.size() && body.outputs[k].node == body.inputs[k];
    if (uses[body.inputs[k]] != (is_carried ? 1 : 0) || is_carried != is_loop_step) is_read[k] = true;
  }
}

void EmptyUnreadConstants(Editor& editor, int index) {
  const FlowNode node = editor.node(index);
  const bool is_loop = node.Is(OpRole::kLoop);
  const int first = static_cast<int>(node.inputs.size() - ArgumentsOf(node).size());
  std::vector<bool> is_read(ArgumentsOf(node).size());
  for (size_t i = 0; i < node.bodies.size(); ++i) MarkRead(*node.bodies[i], is_loop && i == 1, is_read);
  for (int k = 0; k < std::ssize(is_read); ++k) {
    const Port port = node.inputs[first + k];
    const Tensor* value = editor.ConstantAt(port);
    if (is_read[k] || value == nullptr || value->size() <= 1 || (is_loop && editor.IsRead({index, k}))) continue;
    const Port empty = editor.AddConstant(port.node, Tensor(value->dtype(), {0}), editor.producer(port).control_inputs);
    editor.Update(index, [&](FlowNode& caller) {
      caller.inputs[first + k] = empty;
      // A function that is written as it was would still declare the argument's old shape.
      for (std::shared_ptr<const Flow>& body : caller.bodies) {
        if (body->is_rewritten) continue;
        auto copy = std::make_shared<Flow>(*body);
        copy->is_rewritten = true;
        body = std::move(copy);
      }
      if (!is_loop) return;
      caller.outputs[k] = editor.info(empty);
      std::vector<Shape> shapes = caller.attrs.Shapes("output_shapes");
      if (k < std::ssize(shapes)) shapes[k] = {0};
      caller.attrs.Set("output_shapes", Attr::ListOf(shapes));
    });
  }
}

}  // namespace

void RewriteBodies(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    const FlowNode& node = editor.node(i);
    if (node.bodies.empty() || node.is_broken) continue;
    const std::vector<TensorInfo> arguments = KnownArguments(editor, node);
    std::vector<std::shared_ptr<const Flow>> bodies;
    for (const std::shared_ptr<const Flow>& shared : node.bodies) {
      Flow body = *shared;
      Findings ignored;  // A node that has a fault is left as it is.
      PropagateShapes(body, arguments, editor.context().environment, ignored, Folding::kAll);
      RunPasses(body, Stage::kPortable, editor.context());
      bodies.push_back(std::make_shared<Flow>(std::move(body)));
    }
    // An exporter needs the shapes inside them, too.
    if (std::ranges::none_of(bodies, &Flow::is_rewritten) && editor.context().use != kExporting) continue;
    editor.Update(i, [&](FlowNode& caller) { caller.bodies = std::move(bodies); });
    if (editor.context().use == kOptimizing) EmptyUnreadConstants(editor, i);
  }
}

}  // namespace tensorctl
