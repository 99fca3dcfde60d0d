// The part of `run` for many inputs: --each and the flags that go with it.
#pragma once

#include <string>
#include <vector>

#include "cli/item_flags.h"
#include "lib/batch/results.h"

namespace tensorctl::cli {

class EachFlags {
 public:
  void Declare(Flags& flags);
  // Whether there is an --each. Refuses the flags that make sense only with one, or only without.
  bool IsWanted(bool expects) const;
  // --top-k, --labels and --dequantize, which serve a single run too.
  TopClasses Top(const OpenModel& open) const;
  bool dequantizes() const { return dequantizes_ || top_k_ > 0; }
  ExitStatus Run(OpenModel& open, const SessionFlags& session_flags, const PixelFlags& pixels,
                 const std::string& output) const;

 private:
  ItemFlags items_;
  std::string shard_;
  std::string labels_;
  int64_t top_k_ = 0;
  bool resume_ = false;
  bool keeps_state_ = false;
  bool dequantizes_ = false;
};

}  // namespace tensorctl::cli
