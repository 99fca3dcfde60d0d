// Writes a frozen model as ONNX or TFLite.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/names.h"
#include "lib/convert/convert.h"
#include "lib/export/quantize/report.h"
#include "lib/formats/writers.h"

namespace tensorctl::exporter {

struct ExportOptions {
  ExportFormat format = ExportFormat::kOnnx;
  int opset = 0;  // 0 is the default.
  Precision precision = Precision::kFloat32;
  std::vector<std::string> float_scopes;
  // Gives the next sample, for the ranges of int8 and for the report. Without one, only a model's own ranges are used.
  std::function<std::optional<Sample>()> calibration;
  std::optional<Sample> example;  // For the report, if there is no calibration.
  std::string external_name;      // Of the file for weights that do not fit.
  std::optional<uint64_t> largest_inline_weights;
  PassOptions passes;
  Warn warn;
};

// Convert, but a variable that only a run gives its value is unsupported, and not a fault of the model.
Model FreezeForExport(const Names& original, Conversion conversion);

class Export {
 public:
  // What the target cannot express is thrown, all at once, as unsupported.
  Export(const Model& frozen, std::span<const Endpoint> inputs, std::span<const Endpoint> outputs,
         const ExportOptions& options);
  ~Export();

  const EncodedModel& encoded() const { return encoded_; }
  int64_t node_count() const { return node_count_; }
  const std::optional<QuantizationReport>& report() const { return report_; }

  // What our reader makes of the file, or of the one that would have been written without quantization.
  Model ReadWritten() const;
  Model ReadUnquantized() const;

 private:
  void Quantize(TargetModel& model, const ExportOptions& options);

  std::unique_ptr<Target> target_;
  EncodedModel encoded_;
  std::optional<Model> unquantized_;
  int64_t node_count_ = 0;
  std::optional<QuantizationReport> report_;
};

}  // namespace tensorctl::exporter
