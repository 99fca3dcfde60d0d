// The layers of a Keras model. An export's files do not list them, but each layer's nodes are in a scope with its name:
//
//   StatefulPartitionedCall/resnet50/conv1_bn/batchnorm/mul
//   calls                   model    layer
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/analysis/flow.h"
#include "lib/graph/model.h"

namespace tensorctl {

// Whether a part of a path is the name that TensorFlow gives to a call, such as "PartitionedCall_2".
bool IsCallScope(std::string_view part);
// Whether the path starts with one, and goes on.
bool IsInsideCall(std::string_view path);
// Without such parts, unless it is the last.
std::string WithoutCalls(std::string_view path);

struct Layer {
  std::string name;
  std::vector<int> nodes;  // Those that depend on an input.
  int64_t parameters = 0;  // A weight that several layers use counts towards the first.
};

class Layers {
 public:
  // Those of `listed` that the flow has. Without a list there are none unless the flow has weights, and has calls or
  // had them before it was frozen.
  explicit Layers(const Flow& flow, std::span<const ListedLayer> listed = {});

  // In the order of their first results.
  std::span<const Layer> all() const { return layers_; }
  int IndexOf(std::string_view path) const;  // -1 for a node that is in none.
  // From the layer's name on: "conv1_bn/batchnorm/mul".
  std::string ShortPath(std::string_view path) const;

 private:
  std::string_view ScopeOf(std::string_view plain_path) const;
  void TakeListed(const Flow& flow, std::span<const ListedLayer> listed);
  void KeepTrueLayersInOrder(const Flow& flow, std::span<const std::string> paths);
  void RestoreNames(const Flow& flow);

  std::string model_;  // Its scope, with the "/". Empty if the layers are not in one.
  bool are_listed_ = false;
  std::vector<Layer> layers_;
  std::map<std::string, int, std::less<>> by_scope_;
};

// For each group of nodes, its tensors that the rest of the flow uses. Masks are left out if there are others.
std::vector<std::vector<Port>> ResultsOf(const Flow& flow, std::span<const Layer> groups);

}  // namespace tensorctl
