// Running the written files, with our own readers, to find the ranges of the activations and what quantization costs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/export/quantize/quantize.h"

namespace tensorctl::exporter {

using Sample = std::vector<Tensor>;  // A value for each input.

// A target model, and what a reader has made of its file.
struct ReadBack {
  const TargetModel& written;
  Model model;
};

// Of every float tensor of the main graph, over all that `next` gives.
std::map<TensorId, Range> MeasureRanges(const ReadBack& floats, FunctionRef<std::optional<Sample>()> next);

struct OutputError {
  std::string name;
  double relative = 0;  // The norm of the error over that of the float result.
  double largest = 0;
  std::optional<double> same_top;  // The share of a classifier's rows whose best class has not changed.
};

struct LayerLoss {
  std::string name;
  std::string op;
  double relative = 0;  // The error of its result.
  double added = 0;     // By how much that is more than the largest of those before it.
};

struct QuantizationErrors {
  std::vector<OutputError> outputs;
  std::vector<LayerLoss> layers;  // The worst first.
};

QuantizationErrors MeasureErrors(const ReadBack& floats, const ReadBack& narrowed, std::span<const NarrowedNode> nodes,
                                 std::span<const Sample> samples);

}  // namespace tensorctl::exporter
