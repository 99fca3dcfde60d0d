// Zip archives in memory, through libzip.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"

namespace tensorctl {

bool IsZip(std::string_view bytes);

// Damage, a wrong checksum and members that claim more than deflate can give are bad input. For one thread.
class ZipReader {
 public:
  explicit ZipReader(const Bytes& file);

  std::vector<std::string> Names() const;
  Bytes Read(size_t index) const;
  // A member that is not compressed shares the file's bytes, and may be unaligned. Nothing if there is no such member.
  std::optional<Bytes> ReadInPlace(std::string_view name) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct ZipMember {
  std::string name;
  std::string content;
};

// Without compression.
std::string EncodeZip(std::vector<ZipMember> members);

}  // namespace tensorctl
