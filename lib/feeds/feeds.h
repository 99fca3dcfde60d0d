// From --feed and --shape arguments to a model's inputs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/names.h"
#include "lib/codecs/tensor_file.h"
#include "lib/feeds/preprocessing.h"
#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

// An input of a run, and what the user said about it.
struct Feed {
  Endpoint input;
  // Takes what the graph declares of the input. Null if no value was given. Errors name the input.
  std::function<Tensor(const TensorInfo&)> read;
  std::optional<Shape> shape;                  // From --shape.
  const Quantization* quantization = nullptr;  // The model's, for this input.
};

// `sources` are [NAME=]SOURCE and `shapes` are NAME=?x224x224x3. The outputs settle which input a bare array is for.
// The model must outlive the feeds.
std::vector<Feed> OpenFeeds(const Names& names, std::span<const Endpoint> outputs, std::span<const std::string> sources,
                            std::span<const std::string> shapes = {}, const Preprocessing& preprocessing = {});

// Whether it is a key of the signature's inputs, an alias or a top-level node.
bool IsOwnName(const Names& names, const std::string& name);
// Where NAME ends in NAME=SOURCE, if that is one of the model's own names, which may have any characters.
std::optional<size_t> EndOfInputName(const Names& names, std::string_view argument);

// Adds, with no value, each placeholder that the outputs need and that has no feed.
void AddNeededInputs(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed>& feeds);

// For the input of the same name in another model, which gets the same real values.
Feed FeedForTwin(const Feed& feed, const Names& names);

std::vector<Endpoint> InputsOf(std::span<const Feed> feeds);

// A value for each feed, given what the graph declares of it. One that has none gets seeded numbers in its
// shape, with 1 for an unknown batch size.
std::vector<Tensor> FeedValues(std::span<const Feed> feeds, std::span<const TensorInfo> declared, uint64_t seed);

// "?x224x224x3" or "scalar". Anything else is a usage error.
Shape ParseShape(std::string_view text);

}  // namespace tensorctl
