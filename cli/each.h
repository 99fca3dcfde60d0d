// The parts of `run` for files that people have many of: images and audio as inputs, and --each.
#pragma once

#include <string>
#include <vector>

#include "cli/shared_flags.h"
#include "lib/batch/results.h"
#include "lib/feeds/media.h"

namespace tensorctl::cli {

class MediaFlags {
 public:
  void Declare(Flags& flags);
  PixelOptions Options() const;
  std::string Text() const { return fmt::format("{} {} {} {}", size_, mean_, scale_, channels_); }

  // A --feed of an image or a WAV file is set aside before the model is opened, and then added to its feeds.
  void SetAside(std::vector<std::string>& feeds);
  void AddFeeds(OpenModel& open) const;
  // Those feeds are the last ones.
  void AddBatchAxes(std::vector<Tensor>& values, const std::vector<TensorInfo>& declared) const;

 private:
  std::string size_;
  std::string mean_ = "0";
  std::string scale_ = "1";
  std::string channels_ = "rgb";
  std::vector<std::string> feeds_;
};

class EachFlags {
 public:
  void Declare(Flags& flags);
  // Whether there is an --each. Refuses the flags that make sense only with one, or only without.
  bool IsWanted(bool expects) const;
  // --top-k and --labels, which serve a single run too.
  TopClasses Top(std::span<const Endpoint> outputs) const;
  ExitStatus Run(OpenModel& open, const SessionFlags& session_flags, const MediaFlags& media,
                 const std::string& output) const;

 private:
  std::vector<std::string> sources_;
  std::string shard_;
  std::string labels_;
  int64_t top_k_ = 0;
  int64_t batch_size_ = 0;
  bool resume_ = false;
  bool fail_fast_ = false;
};

}  // namespace tensorctl::cli
