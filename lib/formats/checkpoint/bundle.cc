// The index is a table. Its empty key has the header, and each other key an entry that says where in which
// data file a tensor's bytes are. A partitioned tensor's entry lists slices instead, each of which has an
// entry under a key that starts with a zero byte. Strings are stored as all their lengths (varints), a
// checksum of those, and then all their bytes.
#include "lib/formats/checkpoint/bundle.h"

#include <bit>
#include <mutex>

#include "lib/base/output_file.h"
#include "lib/base/place.h"
#include "lib/base/stored_tensor.h"
#include "lib/codecs/tensor_proto.h"
#include "lib/codecs/wire.h"
#include "lib/formats/checkpoint/sliced.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/identify.h"

namespace tensorctl {
namespace {

enum HeaderField { kShardCount = 1, kIsBigEndian = 2, kVersions = 3 };
enum VersionsField { kProducer = 1 };
enum EntryField { kDType = 1, kShape = 2, kShard = 3, kOffset = 4, kSize = 5, kChecksum = 6, kSlice = 7 };

// The data files. Threads may share them.
class Shards {
 public:
  Shards(std::string prefix, int64_t count) : prefix_(std::move(prefix)), count_(count) {}

  std::string PathOf(int64_t shard) const { return fmt::format("{}.data-{:05}-of-{:05}", prefix_, shard, count_); }

  Bytes Map(int64_t shard) {
    const std::lock_guard lock(mutex_);
    if (files_.contains(shard)) return files_[shard];
    const std::string path = PathOf(shard);
    PathInside(ParentFolder(path), path.substr(path.rfind('/') + 1), prefix_ + std::string(kBundleIndexSuffix));
    return files_[shard] = MapFile(path);
  }

 private:
  std::string prefix_;
  int64_t count_;
  std::mutex mutex_;
  std::map<int64_t, Bytes> files_;
};

// A signed number whose bytes sort as it does: n one bits for n bytes, then its two's complement.
void AppendOrdered(int64_t value, std::string& key) {
  const int length = static_cast<int>(std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value))) / 7 + 1;
  const __int128 bits = static_cast<__int128>(value) ^ ((static_cast<__int128>(1) << length) - 1) << 7 * length;
  for (int i = length - 1; i >= 0; --i) key += static_cast<char>(bits >> 8 * i);
}

std::string SliceKey(std::string_view name, const Box& box) {
  std::string key(1, '\0');
  for (char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += std::string_view("\0\1", 2);
  key += box.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(box.size())};
  for (const SliceExtent& extent : box) {
    AppendOrdered(extent.start, key);
    AppendOrdered(extent.length, key);
  }
  return key;
}

// The checksum covers a length as four bytes, or eight if it needs them, not as the varint that is stored.
void AddLength(uint64_t length, Checksum& checksum) {
  checksum.Add(Fixed32Bytes(length));
  if (length >> 32 != 0) checksum.Add(Fixed32Bytes(length >> 32));
}

Tensor DecodeStrings(std::string_view bytes, const Shape& shape, Checksum& checksum) {
  Require(static_cast<uint64_t>(shape.size()) <= bytes.size(), "it is damaged: {} bytes cannot hold {} strings",
          bytes.size(), shape.size());
  std::vector<uint64_t> lengths(shape.size());
  for (uint64_t& length : lengths) AddLength(length = TakeVarint(bytes), checksum);
  checksum.Add(bytes);
  bytes.remove_prefix(std::min<size_t>(bytes.size(), 4));
  Tensor tensor(DType::kString, shape);
  for (size_t i = 0; i < lengths.size(); ++i) {
    Require(lengths[i] <= bytes.size(), "it is damaged: a string runs past the tensor's bytes");
    tensor.mutable_data<std::string>()[i] = bytes.substr(0, lengths[i]);
    bytes.remove_prefix(lengths[i]);
  }
  return tensor;
}

std::string EncodeStrings(const Tensor& tensor, Checksum& checksum) {
  std::string bytes;
  for (const std::string& text : tensor.values<std::string>()) {
    AppendVarint(bytes, text.size());
    AddLength(text.size(), checksum);
  }
  const size_t lengths_size = bytes.size();
  bytes += Fixed32Bytes(checksum.Masked());
  for (const std::string& text : tensor.values<std::string>()) bytes += text;
  checksum.Add(std::string_view(bytes).substr(lengths_size));
  return bytes;
}

Tensor LoadTensor(std::string_view entry, DType dtype, const Shape& shape, Shards& shards) {
  const int64_t shard = FindInt(entry, kShard);
  const Bytes file = shards.Map(shard);
  const auto offset = static_cast<uint64_t>(FindInt(entry, kOffset));
  const auto size = static_cast<uint64_t>(FindInt(entry, kSize));
  uint32_t expected = 0;
  for (const WireField& field : WireFields(entry)) {
    if (field.number == kChecksum) expected = field.Fixed32();
  }
  return At(shards.PathOf(shard), [&] {
    RefuseStandIn(file.view);
    Require(offset <= file.view.size() && size <= file.view.size() - offset,
            "it is truncated: it has {} bytes, but the tensor ends at byte {}", file.view.size(), offset + size);
    const std::string_view bytes = file.view.substr(offset, size);
    Checksum checksum;
    if (dtype != DType::kString) checksum.Add(bytes);
    Tensor tensor =
        dtype == DType::kString ? DecodeStrings(bytes, shape, checksum) : StoredTensor(dtype, shape, bytes, file);
    Require(checksum.Masked() == expected, "it is damaged, or belongs to another index: the tensor fails its checksum");
    return tensor;
  });
}

std::shared_ptr<const Checkpoint> DecodeIndex(const Bytes& file, const std::string& prefix) {
  RefuseStandIn(file.view);
  std::map<std::string, Bytes> index;
  ForEachTableEntry(file, [&](std::string_view key, const Bytes& value) { index.emplace(key, value); });
  Require(index.contains(""), "it is damaged: it has no header");
  if (FindInt(index[""].view, kIsBigEndian) != 0) FailUnsupported("big-endian checkpoints are not supported");
  const auto shards = std::make_shared<Shards>(prefix, FindInt(index[""].view, kShardCount));

  auto checkpoint = std::make_shared<SlicedCheckpoint>(prefix);
  for (const auto& [key, value] : index) {
    if (key.empty() || key[0] == '\0') continue;
    const auto dtype = static_cast<DType>(FindInt(value.view, kDType));
    checkpoint->AddEntry(key, {dtype, DecodeShape(FindView(value.view, kShape))});
    const auto loader = [&](const Bytes& entry) {
      return [=](const Shape& shape) { return LoadTensor(entry.view, dtype, shape, *shards); };
    };
    bool is_partitioned = false;
    for (const WireField& field : WireFields(value.view)) {
      if (field.number != kSlice) continue;
      is_partitioned = true;
      const Box box = DecodeBox(field.View());
      const auto piece = index.find(SliceKey(key, box));
      if (piece != index.end()) checkpoint->AddPiece(key, box, loader(piece->second));
    }
    if (!is_partitioned) checkpoint->AddPiece(key, {}, loader(value));
  }
  return checkpoint;
}

}  // namespace

std::shared_ptr<const Checkpoint> OpenBundle(const std::string& prefix) {
  const std::string path = prefix + std::string(kBundleIndexSuffix);
  const Bytes file = MapFile(path);
  return At(path, [&] { return DecodeIndex(file, prefix); });
}

void WriteBundle(const std::map<std::string, Tensor>& tensors, const std::string& index_path,
                 const std::string& data_path) {
  std::map<std::string, std::string> index;
  index[""] = WireWriter().Put(kShardCount, 1).Put(kVersions, WireWriter().Put(kProducer, 1).Take()).Take();
  OutputFile data(data_path);
  int64_t offset = 0;
  for (const auto& [key, tensor] : tensors) {
    Checksum checksum;
    const bool is_text = tensor.dtype() == DType::kString;
    const std::string strings = is_text ? EncodeStrings(tensor, checksum) : "";
    const std::string_view bytes = is_text ? strings : ElementBytes(tensor);
    if (!is_text) checksum.Add(bytes);
    data.Write(bytes);
    WireWriter entry;
    entry.Put(kDType, static_cast<int64_t>(tensor.dtype())).Put(kShape, EncodeShape(tensor.shape()));
    index[key] =
        entry.Put(kOffset, offset).Put(kSize, std::ssize(bytes)).PutFixed32(kChecksum, checksum.Masked()).Take();
    offset += std::ssize(bytes);
  }
  data.Commit();
  WriteFile(index_path, EncodeTable(index));
}

}  // namespace tensorctl
