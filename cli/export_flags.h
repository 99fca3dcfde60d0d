// The part of `convert` that writes ONNX and TFLite.
#pragma once

#include <string>
#include <vector>

#include "cli/shared_flags.h"
#include "lib/convert/convert.h"
#include "lib/export/export.h"

namespace tensorctl::cli {

// A model that has been frozen and cut, and what was asked of it.
struct ConvertedModel {
  const Names& original;
  const Model& frozen;
  const Conversion& conversion;
  const TensorFlags& tensors;
  std::span<const Feed> feeds;  // For the original's inputs.
};

class ExportFlags {
 public:
  void Declare(Flags& flags);
  // Refuses those that do not fit the format, or each other.
  void Check(ExportFormat format, const WriteOptions& output) const;
  bool quantizes() const { return !precision_.empty(); }

  // `verify` gets what a reader makes of the file, before it is written, and may forbid that.
  bool Run(const ConvertedModel& model, ExportFormat format, const WriteOptions& output,
           const std::function<bool(const exporter::Export&)>& verify) const;

 private:
  int64_t opset_ = 0;
  std::string precision_;
  std::vector<std::string> calibration_;
  std::vector<std::string> float_scopes_;
  bool has_external_data_ = false;
  bool json_ = false;
};

}  // namespace tensorctl::cli
