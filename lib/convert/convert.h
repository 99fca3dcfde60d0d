// Puts the rewrites together: from a model as it was read to the one that is to be written.
#pragma once

#include "lib/base/compare.h"
#include "lib/convert/rewrites.h"
#include "lib/feeds/feeds.h"

namespace tensorctl {

// Tensors are named as in the original model.
struct Conversion {
  std::vector<Feed> inputs;       // Tensors to make inputs, with any new shape.
  std::vector<Feed> constants;    // Tensors to give a fixed value.
  std::vector<Endpoint> outputs;  // Empty keeps the model's own.
  std::vector<ScopeRename> renames;
  bool keeps_one_signature = false;
  bool freezes = false;  // Even a model that has no checkpoint.
  bool optimizes = false;
  bool repairs = false;
  SessionOptions session;  // For computing the values to freeze.
  Warn warn;

  // Whether nothing is asked for but another encoding.
  bool ChangesNothing() const;
  // A name of the original model, in the converted one.
  std::string Renamed(std::string name) const;
};

// The result has no checkpoint and no assets.
Model Convert(const Names& original, const Conversion& conversion);

// Under the names that were typed, or else the signature's keys.
struct ConvertedEnds {
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
};
ConvertedEnds EndsOf(const Names& original, const Names& converted, const Conversion& conversion);

// Runs both on the feeds, of which those without a value get a seeded one. Returns a line for each output that differs.
std::vector<std::string> Verify(const Names& original, const Model& converted, const Conversion& conversion,
                                std::vector<Feed> feeds, Tolerance tolerance);

// The checkpoint's tensors, or else the graph's constants.
std::vector<NamedTensor> WeightsOf(const Model& model);

}  // namespace tensorctl
