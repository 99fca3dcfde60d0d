// What someone who has only the file needs to know to get a prediction from it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "lib/validate/examine.h"

namespace tensorctl {

// Makes inputs of the tensors that the outputs need from a dataset or a queue, since those cannot be run.
void AddPipelineResults(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed>& feeds);
// The names of the inputs that are such tensors.
std::vector<std::string> PipelineInputs(const Names& names, const Examination& examination);

// A --feed for that input, in the form that suits what the graph does with it. `files` are the stems that are taken.
std::string ExampleFeed(const Examination& examination, size_t input, std::set<std::string>& files);

// "age (int64)" for each feature of the tf.Examples that the inputs take.
std::vector<std::string> FeatureNames(const Examination& examination);

// A training graph's outputs are its loss and accuracy. These are the scores that such a loss is computed from.
std::vector<std::string> LogitsBehind(const Names& names, const Examination& examination);

}  // namespace tensorctl
