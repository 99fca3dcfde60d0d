// What the passes over integer networks share. lib/ops/quantized/integer.h describes such a network.
#pragma once

#include <algorithm>

#include "lib/ops/quantized/integer.h"
#include "lib/passes/editor.h"

namespace tensorctl {

// Editor::Fuse, but the node does not wait for the small constants that propagation has computed on the way to it.
inline void FuseStored(Editor& editor, int index, Operation operation) {
  const std::vector<int> before = editor.node(index).control_inputs;
  editor.Fuse(index, std::move(operation));
  if (editor.node(index).control_inputs == before) return;
  editor.Update(index, [&](FlowNode& node) {
    std::erase_if(node.control_inputs, [&](int control) {
      const FlowNode& awaited = editor.node(control);
      return std::ranges::count(before, control) == 0 && !awaited.outputs.empty() && awaited.outputs[0].value;
    });
  });
}

// The tensor before any identities that wait for nothing.
inline Port BeforeIdentities(const Editor& editor, Port port) {
  while (editor.IsSound(port.node, ops::kIdentity) && editor.producer(port).control_inputs.empty())
    port = editor.producer(port).inputs[0];
  return port;
}

}  // namespace tensorctl
