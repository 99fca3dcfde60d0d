// How an image becomes an input's numbers.
#pragma once

#include <string>

#include "cli/command.h"
#include "lib/feeds/media.h"

namespace tensorctl::cli {

class PixelFlags {
 public:
  void Declare(Flags& flags);
  PixelOptions Options() const;
  std::string Text() const { return fmt::format("{} {} {} {}", size_, mean_, scale_, channels_); }

 private:
  std::string size_;
  std::string mean_ = "0";
  std::string scale_ = "1";
  std::string channels_ = "rgb";
};

}  // namespace tensorctl::cli
