// How pictures, sound and text become an input's numbers.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "lib/base/file_stamp.h"
#include "lib/feeds/preprocessing.h"

namespace tensorctl::cli {

class PreprocessingFlags {
 public:
  void Declare(Flags& flags);
  const Preprocessing& Options() const;
  // For a job's hash. The flags that version 1 of the progress record knew are spelt as they were then.
  std::string Text() const;
  const std::string& tokenizer_path() const { return tokenizer_; }

  bool pads_as_tokenizer = true;

 private:
  Preprocessing Parse() const;
  void WarnOfUnused() const;

  std::string size_;
  std::string mean_;
  std::string scale_;
  std::string channels_;
  bool crops_ = false;
  bool is_channels_first_ = false;
  int64_t sample_rate_ = 0;
  std::string tokenizer_;
  int64_t most_tokens_ = 0;
  mutable std::optional<Preprocessing> options_;
  mutable uint64_t tokenizer_hash_ = 0;
};

// Numbers such as 127.5 or 1/255, with commas between them. NaN for anything else.
std::vector<float> ParseFractions(std::string_view text);

}  // namespace tensorctl::cli
