// Running the written files, with our own readers, to find the ranges of the activations and what quantization costs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/export/quantize/quantize.h"
#include "lib/export/quantize/report.h"

namespace tensorctl::exporter {

// A target model, and what a reader has made of its file.
struct ReadBack {
  const TargetModel& written;
  Model model;
};

// Of every float tensor of the main graph, over all that `next` gives.
std::map<TensorId, Range> MeasureRanges(const ReadBack& floats, FunctionRef<std::optional<Sample>()> next);

QuantizationErrors MeasureErrors(const ReadBack& floats, const ReadBack& narrowed, std::span<const NarrowedNode> nodes,
                                 std::span<const Sample> samples);

}  // namespace tensorctl::exporter
