// Writes a frozen model as ONNX or TFLite.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "lib/analysis/names.h"
#include "lib/convert/convert.h"
#include "lib/export/options.h"
#include "lib/export/quantize/report.h"
#include "lib/export/target_model.h"

namespace tensorctl::exporter {

class Target;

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
