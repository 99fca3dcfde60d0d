// A table is data blocks, an index block whose values are their handles, and a 48-byte footer: the handles
// of a meta block and of the index, padding, and a magic number. A handle is two varints, offset and size.
// A block is entries (varints for the key bytes shared with the entry before, the other key bytes and the
// value's size, then those bytes), 32-bit restart offsets, and their count. After it come a byte that
// names its compression and a checksum.
#include "lib/formats/checkpoint/table.h"

#include <isa-l/crc.h>
#include <snappy-c.h>

#include <bit>
#include <cstring>

#include "lib/base/error.h"
#include "lib/base/shared_library.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterSize = 48;
constexpr size_t kTrailerSize = 5;
enum Compression : char { kNone = 0, kSnappy = 1 };

Bytes Decompress(std::string_view compressed) {
  size_t size = 0;
  Require(
      TENSORCTL_FROM(SNAPPY, snappy_validate_compressed_buffer)(compressed.data(), compressed.size()) == SNAPPY_OK &&
          TENSORCTL_FROM(SNAPPY, snappy_uncompressed_length)(compressed.data(), compressed.size(), &size) == SNAPPY_OK,
      "it is damaged: a block cannot be decompressed");
  std::string block(size, '\0');
  TENSORCTL_FROM(SNAPPY, snappy_uncompress)(compressed.data(), compressed.size(), block.data(), &size);
  return Bytes::Of(std::move(block));
}

Bytes ReadBlock(const Bytes& file, std::string_view handle) {
  const uint64_t offset = TakeVarint(handle);
  const uint64_t size = TakeVarint(handle);
  const size_t limit = file.view.size() - kTrailerSize;
  Require(offset <= limit && size <= limit - offset, "it is damaged: a block lies past the end of the file");
  const std::string_view checked = file.view.substr(offset, size + 1);
  Require(file.view.substr(offset + size + 1, 4) == Fixed32Bytes(Checksum().Add(checked).Masked()),
          "it is damaged: the block at byte {} fails its checksum", offset);
  const std::string_view stored = checked.substr(0, size);
  if (checked.back() == kSnappy) return Decompress(stored);
  if (checked.back() != kNone) FailUnsupported("block compression {} is not supported", int{checked.back()});
  return {stored, file.owner, file.is_mapped};
}

void ForEachBlockEntry(const Bytes& block, FunctionRef<void(std::string_view, const Bytes&)> visit) {
  std::string_view rest = block.view;
  uint32_t restarts = 0;
  if (rest.size() >= 4) std::memcpy(&restarts, &rest[rest.size() - 4], 4);
  Require(restarts < rest.size() / 4, "it is damaged: a block is too short");
  rest.remove_suffix((size_t{restarts} + 1) * 4);
  // A writer spells out every 16th key. Without a limit, shared prefixes could make keys of quadratic size.
  constexpr uint64_t kMostKeyGrowth = 256;
  uint64_t key_bytes = 0;
  std::string key;
  while (!rest.empty()) {
    const uint64_t shared = TakeVarint(rest);
    const uint64_t added = TakeVarint(rest);
    const uint64_t value_size = TakeVarint(rest);
    Require(shared <= key.size() && added <= rest.size() && value_size <= rest.size() - added,
            "it is damaged: an entry runs past its block");
    key_bytes += shared + added;
    Require(key_bytes <= kMostKeyGrowth * block.view.size(), "a block's keys are past the limit of {} times its size",
            kMostKeyGrowth);
    key.erase(shared).append(rest.substr(0, added));
    visit(key, {rest.substr(added, value_size), block.owner, block.is_mapped});
    rest.remove_prefix(added + value_size);
  }
}

// Returns the block's handle. Every entry is a restart point.
std::string AppendBlock(const std::map<std::string, std::string>& entries, std::string& file) {
  std::string block;
  std::string restarts = entries.empty() ? Fixed32Bytes(0) : "";
  for (const auto& [key, value] : entries) {
    restarts += Fixed32Bytes(block.size());
    for (size_t size : {size_t{0}, key.size(), value.size()}) AppendVarint(block, size);
    block.append(key).append(value);
  }
  block += restarts + Fixed32Bytes(restarts.size() / 4);
  std::string handle;
  AppendVarint(handle, file.size());
  AppendVarint(handle, block.size());
  block += static_cast<char>(kNone);
  file += block + Fixed32Bytes(Checksum().Add(block).Masked());
  return handle;
}

}  // namespace

Checksum& Checksum::Add(std::string_view bytes) {
  constexpr size_t kLargestStep = 1 << 30;  // The library takes an int.
  for (size_t at = 0; at < bytes.size(); at += kLargestStep) {
    const std::string_view step = bytes.substr(at, kLargestStep);
    state_ = TENSORCTL_FROM(ISAL, crc32_iscsi)(reinterpret_cast<unsigned char*>(const_cast<char*>(step.data())),
                                               step.size(), state_);
  }
  return *this;
}

uint32_t Checksum::Masked() const { return std::rotr(~state_, 15) + 0xa282ead8; }

std::string Fixed32Bytes(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

bool IsTable(std::string_view file) { return file.size() >= kFooterSize && file.ends_with(kMagic); }

void ForEachTableEntry(const Bytes& file, FunctionRef<void(std::string_view, const Bytes&)> visit) {
  Require(IsTable(file.view), "it is truncated, or is not a checkpoint: it does not end as one does");
  std::string_view footer = file.view.substr(file.view.size() - kFooterSize);
  TakeVarint(footer);
  TakeVarint(footer);
  uint64_t end = 0;
  ForEachBlockEntry(ReadBlock(file, footer), [&](std::string_view /*last_key*/, const Bytes& handle) {
    std::string_view numbers = handle.view;
    const uint64_t offset = TakeVarint(numbers);
    Require(offset >= end, "it is damaged: its blocks overlap");
    end = offset + TakeVarint(numbers) + kTrailerSize;
    ForEachBlockEntry(ReadBlock(file, handle.view), visit);
  });
}

std::string EncodeTable(const std::map<std::string, std::string>& entries) {
  std::string file;
  std::map<std::string, std::string> index;
  if (!entries.empty()) index[entries.rbegin()->first] = AppendBlock(entries, file);
  std::string footer = AppendBlock({}, file);
  footer += AppendBlock(index, file);
  footer.resize(kFooterSize - kMagic.size());
  return file.append(footer).append(kMagic);
}

}  // namespace tensorctl
