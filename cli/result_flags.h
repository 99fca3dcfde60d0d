// What `run` makes of a model's outputs, with or without --each.
#pragma once

#include <optional>
#include <string>

#include "cli/shared_flags.h"
#include "lib/batch/readout.h"
#include "lib/batch/result_picture.h"

namespace tensorctl::cli {

class ResultFlags {
 public:
  void Declare(Flags& flags);
  void Check(bool expects) const;

  // --pool takes the only output that has a vector for each token, unless --fetch has named some.
  Readout ReadoutFor(OpenModel& open, bool has_fetches) const;
  // Nothing unless the output is a picture, or a folder of them.
  std::optional<PictureEncoding> PicturesFor(const std::string& output) const;

  bool dequantizes() const { return dequantizes_ || top_k_ > 0 || softmax_ || pools(); }
  bool pools() const { return !pooling_.empty(); }
  const std::string& labels_path() const { return labels_; }

  // For a job's hash.
  int64_t top_k() const { return top_k_; }
  bool is_dequantize_given() const { return dequantizes_; }
  std::string NewerFlagsText() const;  // Empty if none is given that version 1 of the progress record lacked.

 private:
  std::string labels_;
  std::string pooling_;
  std::string format_;
  std::string pixel_range_;
  int64_t top_k_ = 0;
  bool softmax_ = false;
  bool dequantizes_ = false;
};

}  // namespace tensorctl::cli
