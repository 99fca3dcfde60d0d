// Bytes that come block by block: from a file or a pipe, or out of a decompressor. For one thread at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/input_file.h"

namespace tensorctl {

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Empty at the end. A view is valid until the next call of any of these.
  std::string_view Next();
  // What comes next, which stays to be read: at least that many bytes, unless the stream ends first.
  std::string_view Peek(size_t least = 1);
  void Skip(size_t count) { ahead_.remove_prefix(count); }  // Of what Peek gave.
  // Waits for no more bytes than it takes to tell, since someone may be typing them.
  bool StartsWith(std::string_view prefix);

  // Replaces `bytes` with the next ones, which are fewer than `count` only at the end.
  void Take(size_t count, std::string& bytes);
  std::string ReadToEnd();

 private:
  virtual std::string_view ReadBlock() = 0;

  std::string_view ahead_;
  std::string joined_;  // Holds `ahead_` when that spans blocks.
  bool has_ended_ = false;
};

std::unique_ptr<ByteStream> StreamOf(Bytes bytes);

}  // namespace tensorctl
