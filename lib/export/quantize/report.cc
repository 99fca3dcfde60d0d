#include "lib/export/quantize/report.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl::exporter {

std::string ReportText(const QuantizationReport& report, bool has_real_data) {
  constexpr size_t kMostLayers = 5;
  std::string text =
      fmt::format("size: {} in float32, {} now", ByteSizeText(report.float_bytes), ByteSizeText(report.bytes));
  if (report.calibration_samples > 0) {
    std::vector<std::string> ops;
    ops.reserve(report.float_ops.size());
    for (const auto& [op, count] : report.float_ops) ops.push_back(fmt::format("{} {}", count, op));
    text += fmt::format("\nranges from {}; {} in int8", Counted(report.calibration_samples, "item"),
                        Counted(report.integer_count, "op"));
    if (!ops.empty()) text += "; in float: " + JoinNames(ops);
  }
  if (report.measured_samples == 0)
    return text + "\nno input could be made up to measure the error on; --calibrate gives some";
  text += has_real_data ? fmt::format("\nerror on {}:", Counted(report.measured_samples, "item"))
                        : "\nerror on a random input, which --calibrate replaces with real ones:";
  for (const OutputError& output : report.errors.outputs) {
    text += fmt::format("\n  {}: {:.3g}% of its norm, {:.3g} at most", Printable(output.name), 100 * output.relative,
                        output.largest);
    if (output.same_top) text += fmt::format(", same top class for {:.4g}%", 100 * *output.same_top);
  }
  if (!report.errors.layers.empty())
    text += "\nthe layers that add most to the error, which --keep-float leaves as they are:";
  for (const LayerLoss& layer :
       std::span(report.errors.layers).first(std::min(kMostLayers, report.errors.layers.size())))
    text += fmt::format("\n  {} ({}): {:.3g}% -> {:.3g}%", Printable(layer.name), layer.op,
                        100 * (layer.relative - layer.added), 100 * layer.relative);
  return text;
}

std::string ReportJson(const QuantizationReport& report) {
  JsonObject float_ops;
  for (const auto& [op, count] : report.float_ops) float_ops.Add(op, std::to_string(count));
  std::vector<std::string> outputs;
  for (const OutputError& output : report.errors.outputs) {
    JsonObject entry;
    entry.AddString("name", output.name).AddNumber("relative", output.relative).AddNumber("absolute", output.largest);
    outputs.push_back(entry.Add("agreement", output.same_top ? JsonNumber(*output.same_top) : "null").Text());
  }
  std::vector<std::string> layers;
  for (const LayerLoss& layer : report.errors.layers) {
    JsonObject entry;
    entry.AddString("name", layer.name).AddString("op", layer.op);
    layers.push_back(entry.AddNumber("relative", layer.relative).AddNumber("added", layer.added).Text());
  }
  JsonObject all;
  all.Add("float_bytes", std::to_string(report.float_bytes)).Add("bytes", std::to_string(report.bytes));
  all.Add("calibration_items", std::to_string(report.calibration_samples))
      .Add("measured_items", std::to_string(report.measured_samples));
  all.Add("integer_ops", std::to_string(report.integer_count)).Add("float_ops", float_ops.Text());
  return all.Add("outputs", JsonList(outputs)).Add("layers", JsonList(layers)).Text() + '\n';
}

}  // namespace tensorctl::exporter
