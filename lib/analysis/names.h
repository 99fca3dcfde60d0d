// From the names that a user types to a model's tensors.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/analysis/node_index.h"
#include "lib/analysis/origin.h"
#include "lib/graph/model.h"

namespace tensorctl {

class InnerNames;

struct Endpoint {
  std::string name;    // As it was typed, or a signature's key.
  std::string tensor;  // "node:k"
};

std::vector<std::string> TensorsOf(std::span<const Endpoint> endpoints);

// A name is looked up among the signature's keys, then among the model's aliases, then as "node" or "node:k", then as
// an alias with ":0" added or left off, and last inside functions. Any other is bad input, and the message offers the
// nearest real names. The model must outlive this.
class Names {
 public:
  // With no key, the signature is "serving_default", or the only one.
  explicit Names(const Model& model, std::string_view signature_key = {});

  const Model& model() const { return model_; }
  const NodeIndex& nodes() const { return nodes_; }
  const Signature* signature() const { return signature_; }  // Null if there is none, or no obvious one.

  Endpoint Input(std::string_view name) const;
  Endpoint Output(std::string_view name) const;
  std::string NodeName(std::string_view name) const;  // At the top level.
  Origin AnyNode(std::string_view name) const;

  // With no names: the signature's outputs, or else the graph's real ones.
  std::vector<Endpoint> Outputs(std::span<const std::string> names) const;

  // For each top-level node, whether the outputs need it or a part of its function, when these tensors are given.
  std::vector<bool> NeededNodes(std::span<const std::string> outputs, std::span<const std::string> given = {}) const;
  // The placeholders that the outputs need, beyond the tensors that are given.
  std::vector<Endpoint> NeededInputs(std::span<const Endpoint> outputs, std::span<const Endpoint> given) const;

 private:
  const InnerNames& inner() const;
  Endpoint Resolve(std::string_view name, std::span<const Signature::Entry> keys) const;
  [[noreturn]] void FailUnknown(std::string_view name, std::span<const Signature::Entry> keys) const;

  const Model& model_;
  NodeIndex nodes_;
  const Signature* signature_ = nullptr;
  mutable std::shared_ptr<const InnerNames> inner_;  // Made at need, so threads may not resolve names at once.
};

// Up to `most` of the candidates that look like a mistyping of `name`, the likeliest first.
std::vector<std::string> NearestNames(std::string_view name, std::span<const std::string_view> candidates,
                                      size_t most = 3);

}  // namespace tensorctl
