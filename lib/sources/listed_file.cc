#include "lib/sources/listed_file.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <utility>

#include "lib/base/error.h"
#include "lib/base/memory_limit.h"

namespace tensorctl {

ListedFile ListFile(const std::string& folder, std::string name) {
  const FileStamp stamp = (name == "-" && folder.empty() ? std::nullopt : StampOf(folder + name)).value_or(FileStamp());
  return {std::move(name), stamp};
}

FileStream::FileStream(const std::string& path, const ListedFile& file)
    : offset_(file.offset), size_(file.is_regular() ? file.stamp.size : -1) {
  Require(offset_ >= 0, "it is a link in the archive; make that with tar --dereference --hard-dereference");
  if (file.store) {
    store_ = *file.store;
    return;
  }
  store_.file = std::make_shared<Descriptor>(path, O_RDONLY);
  if (!file.is_regular()) return;
  store_.stamp = file.stamp;
  whole_file_ = store_.file;
}

void FileStream::RequireUnchanged() const {
  Require(!store_.stamp || StampOfDescriptor(store_.file->number()) == store_.stamp,
          "it was rewritten while the job was under way");
}

bool FileStream::HasBytesReady() const {
  pollfd file{store_.file->number(), POLLIN};
  return poll(&file, 1, /*timeout=*/0) > 0;
}

void FileStream::Read(int64_t most) {
  if (size_ < 0) {
    block_.clear();
    store_.file->ReadSome(block_, most);
    return;
  }
  store_.file->ReadAt(offset_ + position_, std::min(most, size_ - position_), block_);
  position_ += std::ssize(block_);
  RequireUnchanged();
}

std::string_view FileStream::ReadBlock() {
  constexpr int64_t kBlock = 1 << 16;
  Read(kBlock);
  return block_;
}

Bytes FileStream::ReadWhole() {
  if (size_ < 0) return Bytes::Of(ReadToEnd());
  RequireMemory(size_);
  Read(size_);
  return Bytes::Of(std::move(block_));
}

}  // namespace tensorctl
