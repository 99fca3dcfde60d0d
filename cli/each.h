// The part of `run` for many inputs: --each and the flags that go with it.
#pragma once

#include <string>
#include <vector>

#include "cli/item_flags.h"
#include "cli/result_flags.h"

namespace tensorctl::cli {

class EachFlags {
 public:
  void Declare(Flags& flags);
  // Whether there is an --each. Refuses the flags that make sense only with one, or only without.
  bool IsWanted(bool expects) const;

  // `written` has the output, and the files besides the sources that it may not replace.
  ExitStatus Run(OpenModel& open, const SessionFlags& session_flags, const PreprocessingFlags& preprocessing,
                 const ResultFlags& result_flags, const Readout& readout, ResultOptions written) const;

 private:
  std::vector<std::string> KeptColumns() const;
  uint64_t JobHash(const OpenModel& open, const SessionOptions& options, const ItemRunner& runner,
                   const PreprocessingFlags& preprocessing, const ResultFlags& result_flags,
                   const Readout& readout) const;

  ItemFlags items_;
  std::vector<std::string> kept_;
  std::string shard_;
  bool resume_ = false;
  bool keeps_state_ = false;
};

}  // namespace tensorctl::cli
