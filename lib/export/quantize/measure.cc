#include "lib/export/quantize/measure.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/base/parallel.h"
#include "lib/runtime/session.h"

namespace tensorctl::exporter {
namespace {

// Gives the real values of some tensors.
class Probe {
 public:
  Probe(const ReadBack& file, const TensorIds& tensors)
      : written_(file.written), tensors_(tensors), session_(file.model, OptionsFor(file, tensors)) {}

  std::vector<Tensor> Run(const Sample& sample) {
    std::vector<Tensor> results = session_.RunApart(sample);
    for (size_t i = 0; i < results.size(); ++i) {
      if (const Quantization& quantization = written_.tensors[tensors_[i]].quantization)
        results[i] = Dequantize(results[i], quantization);
    }
    return results;
  }

 private:
  static SessionOptions OptionsFor(const ReadBack& file, const TensorIds& tensors) {
    SessionOptions options;
    for (const Signature::Entry& input : file.model.signatures[0].inputs) options.inputs.push_back(input.tensor);
    for (const TensorId id : tensors) options.outputs.push_back(file.model.aliases.at(file.written.tensors[id].name));
    return options;
  }

  const TargetModel& written_;
  const TensorIds tensors_;
  Session session_;
};

struct ErrorSums {
  double error = 0;
  double signal = 0;
  double largest = 0;
  int64_t rows = 0;
  int64_t same_rows = 0;

  // A result whose shape has changed, as a detector's may, cannot be compared.
  void Add(const Tensor& expected, const Tensor& actual, bool ranks_classes) {
    if (expected.shape() != actual.shape() || !(kReals | kBools).contains(expected.dtype())) return;
    const Tensor want = Cast(expected, DType::kFloat32);
    const Tensor got = Cast(actual, DType::kFloat32);
    const std::span<const float> a = want.values<float>();
    const std::span<const float> b = got.values<float>();
    for (size_t i = 0; i < a.size(); ++i) {
      if (!std::isfinite(a[i])) continue;
      const double difference = std::abs(double{a[i]} - b[i]);
      error += difference * difference;
      signal += double{a[i]} * a[i];
      largest = std::max(largest, difference);
    }
    const int64_t classes = want.rank() >= 2 ? want.dim(-1) : 0;
    if (!ranks_classes || classes < 2 || want.size() != want.dim(0) * classes) return;
    const auto best = [&](std::span<const float> scores, int64_t row) {
      const std::span<const float> part = scores.subspan(row * classes, classes);
      return std::ranges::max_element(part) - part.begin();
    };
    for (int64_t row = 0; row < want.dim(0); ++row, ++rows) same_rows += best(a, row) == best(b, row) ? 1 : 0;
  }

  double relative() const { return error == 0 ? 0 : std::sqrt(error / std::max(signal, 1e-30)); }
};

}  // namespace

std::map<TensorId, Range> MeasureRanges(const ReadBack& floats, FunctionRef<std::optional<Sample>()> next) {
  const TargetGraph& graph = floats.written.graphs[0];
  TensorIds tensors = graph.inputs;
  for (const TargetNode& node : graph.nodes) tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  std::erase_if(tensors, [&](TensorId id) { return floats.written.tensors[id].dtype != DType::kFloat32; });
  Probe probe(floats, tensors);
  std::vector<Range> found(tensors.size());
  while (const std::optional<Sample> sample = next()) {
    const std::vector<Tensor> values = probe.Run(*sample);
    ParallelFor(std::ssize(values), 1e5, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) found[i].Include(Range::Of(values[i]));
    });
  }
  std::map<TensorId, Range> ranges;
  for (size_t i = 0; i < tensors.size(); ++i) ranges[tensors[i]] = found[i];
  return ranges;
}

QuantizationErrors MeasureErrors(const ReadBack& floats, const ReadBack& narrowed, std::span<const NarrowedNode> nodes,
                                 std::span<const Sample> samples) {
  const TargetGraph& graph = floats.written.graphs[0];
  TensorIds before = graph.outputs;
  TensorIds after = narrowed.written.graphs[0].outputs;
  for (const NarrowedNode& node : nodes) {
    before.push_back(node.result);
    after.push_back(node.narrowed);
  }
  Probe exact(floats, before);
  Probe rounded(narrowed, after);
  std::vector<ErrorSums> sums(before.size());
  for (const Sample& sample : samples) {
    const std::vector<Tensor> expected = exact.Run(sample);
    const std::vector<Tensor> actual = rounded.Run(sample);
    ParallelFor(std::ssize(sums), 1e5, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) sums[i].Add(expected[i], actual[i], i < std::ssize(graph.outputs));
    });
  }

  QuantizationErrors errors;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    errors.outputs.push_back({floats.written.output_names[i], sums[i].relative(), sums[i].largest});
    if (sums[i].rows > 0)
      errors.outputs.back().same_top = static_cast<double>(sums[i].same_rows) / static_cast<double>(sums[i].rows);
  }
  std::map<TensorId, size_t> positions;
  for (size_t i = 0; i < nodes.size(); ++i) positions[nodes[i].result] = i;
  std::map<TensorId, double> carried;  // The error that each tensor has, or was last known to have.
  for (const TargetNode& node : graph.nodes) {
    double error = 0;
    for (const TensorId input : node.inputs) error = std::max(error, carried[input]);
    if (const auto found = node.outputs.empty() ? positions.end() : positions.find(node.outputs[0]);
        found != positions.end()) {
      const double own = sums[graph.outputs.size() + found->second].relative();
      if (own > error)
        errors.layers.push_back({nodes[found->second].origin, nodes[found->second].op, own, own - error});
      error = own;
    }
    for (const TensorId output : node.outputs) carried[output] = error;
  }
  std::ranges::stable_sort(errors.layers, std::greater(), &LayerLoss::added);
  return errors;
}

}  // namespace tensorctl::exporter
