// Inflates a gzip file block by block. libarchive can too, but it does not verify the checksum.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct inflate_state;

namespace tensorctl {

class GzipStream {
 public:
  explicit GzipStream(std::string_view file);  // Which must outlive it.
  ~GzipStream();

  // Valid until the next call, and empty at the end. A file that is damaged or cut short is bad input.
  std::string_view Next();

 private:
  void StartMember();

  std::string_view rest_;
  std::unique_ptr<inflate_state> state_;
  std::string block_;
};

}  // namespace tensorctl
