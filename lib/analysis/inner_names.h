// From the names that a user types to what is inside a graph's functions, or was before the graph was frozen.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/analysis/layers.h"
#include "lib/analysis/node_index.h"

namespace tensorctl {

// A name is a node's whole path, a layer's name, or a tail of a path from a "/" on. One that fits several is bad input.
// The graph must outlive this.
class InnerNames {
 public:
  // Signatures have nodes of the same names, so what `outputs` need is searched first.
  InnerNames(const Graph& graph, const NodeIndex& index, std::vector<std::string> outputs);

  // As "call/node:k". One inside a loop or a branch is bad input.
  std::optional<std::string> FindTensor(std::string_view name) const;
  std::optional<Origin> FindNode(std::string_view name) const;

  std::span<const Layer> layers() const { return layers_.all(); }
  // Layers, and the tails with as many parts as `name`: what it may be a mistyping of.
  std::vector<std::string> NamesLike(std::string_view name) const;

 private:
  struct Entry {
    std::string path;
    Origin origin;
    bool is_needed;  // By the outputs, as far as the top level tells.
  };

  std::vector<const Entry*> Matches(std::string_view name, bool is_needed) const;
  const Entry* Pick(std::string_view name, std::vector<const Entry*> matches) const;
  std::optional<std::string> LayerResult(std::string_view name) const;
  std::optional<std::string> ScopeResult(std::string_view name) const;
  std::string OnlyResult(std::string_view name, const Layer& layer) const;

  std::vector<Entry> entries_;
  Flow flow_;  // To the outputs.
  Layers layers_;
};

}  // namespace tensorctl
