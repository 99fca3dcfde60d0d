// TFRecord. Each record is a length of 8 bytes and its checksum, then the bytes and theirs.
#include <utility>

#include "lib/codecs/little_endian.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

struct RecordBlock : ItemBlock {
  std::vector<TensorSource> Open(int64_t row) const override {
    const auto& [record, checksum] = records[row];
    Require(Checksum().Add(record.scalar<std::string>()).Masked() == checksum, "its checksum is wrong");
    return {SourceOf("", record)};
  }

  std::vector<std::pair<Tensor, uint32_t>> records;
};

class TfRecords : public RowReader {
 public:
  explicit TfRecords(std::unique_ptr<ByteStream> file) : file_(std::move(file)) {}

  void Read(std::vector<Item>& items) override {
    const auto block = std::make_shared<RecordBlock>();
    block->has_records = true;
    for (size_t bytes = 0; items.size() < kRowsPerBlock && bytes < kBytesPerBlock; ++count_) {
      const std::string header = Take(kTfRecordHeader);
      if (header.empty()) return;
      Require(StartsAsTfRecord(header), "record {} has no valid length: the file is damaged, or is not a TFRecord file",
              count_);
      const Tensor record = Tensor::Scalar(Take(FieldAt<uint64_t>(header, 0)));
      const std::string checksum = Take(4);
      Require(checksum.size() == 4, "the file ends inside record {}", count_);
      items.push_back({.content = FieldAt<uint32_t>(checksum, 0), .block = block, .row = std::ssize(block->records)});
      block->records.emplace_back(record, FieldAt<uint32_t>(checksum, 0));
      bytes += record.scalar<std::string>().size();
    }
  }

 private:
  // Fewer at the end of the file.
  std::string Take(size_t count) {
    std::string bytes;
    file_->Take(count, bytes);
    return bytes;
  }

  std::unique_ptr<ByteStream> file_;
  int64_t count_ = 0;
};

}  // namespace

bool StartsAsTfRecord(std::string_view start) {
  // No record is 2^56 bytes long, which spares text the loading of the checksum's library.
  return start.size() >= kTfRecordHeader && start[7] == '\0' &&
         Checksum().Add(start.substr(0, 8)).Masked() == FieldAt<uint32_t>(start, 8);
}

std::unique_ptr<RowReader> ReadTfRecords(RowFile file) { return std::make_unique<TfRecords>(std::move(file.content)); }

}  // namespace tensorctl
