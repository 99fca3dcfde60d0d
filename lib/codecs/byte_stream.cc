#include "lib/codecs/byte_stream.h"

#include <algorithm>
#include <utility>

#include "lib/base/memory_limit.h"

namespace tensorctl {
namespace {

class MemoryStream : public ByteStream {
 public:
  explicit MemoryStream(Bytes bytes) : bytes_(std::move(bytes)) {}

 private:
  std::string_view ReadBlock() override { return std::exchange(bytes_.view, {}); }

  Bytes bytes_;
};

}  // namespace

std::string_view ByteStream::Next() {
  Peek();
  return std::exchange(ahead_, {});
}

std::string_view ByteStream::Peek(size_t least) {
  if (ahead_.empty() && !has_ended_) {
    ahead_ = ReadBlock();
    has_ended_ = ahead_.empty();
  }
  if (ahead_.size() >= least || has_ended_) return ahead_;
  joined_ = std::string(ahead_);
  ahead_ = {};
  while (joined_.size() < least && !has_ended_) {
    const std::string_view block = ReadBlock();
    has_ended_ = block.empty();
    RequireMemory(joined_.size() + block.size());
    joined_ += block;
  }
  ahead_ = joined_;
  return ahead_;
}

bool ByteStream::StartsWith(std::string_view prefix) {
  for (size_t size = 1; size <= prefix.size(); ++size) {
    if (!Peek(size).starts_with(prefix.substr(0, size))) return false;
  }
  return true;
}

void ByteStream::Take(size_t count, std::string& bytes) {
  bytes.clear();
  while (bytes.size() < count && !Peek().empty()) {
    const std::string_view part = ahead_.substr(0, count - bytes.size());
    bytes += part;
    Skip(part.size());
  }
}

std::string ByteStream::ReadToEnd() {
  std::string content;
  for (std::string_view block = Next(); !block.empty(); block = Next()) {
    RequireMemory(content.size() + block.size());
    content += block;
  }
  return content;
}

std::unique_ptr<ByteStream> StreamOf(Bytes bytes) { return std::make_unique<MemoryStream>(std::move(bytes)); }

}  // namespace tensorctl
