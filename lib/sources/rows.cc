#include "lib/sources/rows.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/compression.h"
#include "lib/codecs/json.h"
#include "lib/codecs/parquet.h"
#include "lib/codecs/text_file.h"

namespace tensorctl {
namespace {

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// A record's length may look like a magic number, and TFRecord is the only format that zlib is put around.
Compression CompressionOfRows(ByteStream& file, std::string_view path, bool is_pipe) {
  const std::string_view start = file.Peek(is_pipe ? 1 : kTfRecordHeader);
  if (StartsAsTfRecord(start)) return Compression::kNone;
  const bool is_zlib =
      start.starts_with("\x78\x9c") || (start.starts_with('\x78') && RowFormatOfName(path) == RowFormat::kTfRecord);
  return is_zlib ? Compression::kZlib : CompressionOf(file);
}

RowFile OpenRowFile(const std::string& path, const ListedFile& file, const SourceOptions& options) {
  auto stream = std::make_unique<FileStream>(path, file);
  const FileStream& bottom = *stream;
  const Compression compression = CompressionOfRows(*stream, path, !file.is_regular());
  return {path,
          Decompressed(std::move(stream), compression),
          bottom,
          compression != Compression::kNone,
          !file.is_regular(),
          options};
}

// As Spark and Hadoop name their files.
bool IsPartFile(std::string_view path) {
  const std::string_view name = BaseName(path);
  return name.starts_with("part-") && name.size() >= 10 && ParseInteger(name.substr(5, 5));
}

// Whether a whole value is on the first line, and more follows.
bool StartsAsJsonLines(std::string_view start) {
  start = Trimmed(start);
  const size_t end = start.find_first_of("\r\n");
  return end != std::string_view::npos && Json::accept(start.substr(0, end));
}

std::optional<RowFormat> SniffedFormat(RowFile file) {
  constexpr size_t kLongestFirstLine = 1 << 20;
  if (const auto format = RowFormatOfContent(file.content->Peek(kTfRecordHeader))) return format;
  if (file.is_compressed && file.content->Peek().empty()) return RowFormat::kLines;  // There are none, in any format.
  const bool is_json = HasExtension(WithoutCompressionSuffix(file.path), {".json"});
  if (file.options.has_lines && !is_json) {
    const std::string_view start = file.content->Peek();
    const bool is_binary = IsMedia(start) && start.find('\0') != std::string_view::npos;  // Text may start with BM.
    return is_binary ? std::nullopt : std::optional(RowFormat::kLines);
  }
  const bool is_bulk = file.is_compressed || IsPartFile(file.path);
  if (!is_json && !(is_bulk && file.content->StartsWith("{"))) return std::nullopt;
  const std::unique_ptr<ByteStream> text = AsUtf8(std::move(file.content));
  const std::string_view start = text->Peek(kLongestFirstLine);
  if (StartsAsJsonLines(start) ||
      (is_bulk && Json::accept(Trimmed(start)) && Trimmed(start).find('\n') == std::string_view::npos))
    return RowFormat::kJsonLines;
  return std::nullopt;
}

class Rows : public ItemSource {
 public:
  Rows(std::shared_ptr<const FileList> list, SourceOptions options)
      : list_(std::move(list)), options_(std::move(options)) {
    Open();
  }

  std::optional<Item> Next() override {
    while (next_ == items_.size()) {
      if (error_) std::rethrow_exception(error_);
      Refill();
      if (!items_.empty() || error_) continue;
      if (index_ + 1 == list_->files.size()) return std::nullopt;
      ++index_;
      Open();
    }
    Item& item = items_[next_++];
    item.name = std::to_string(row_++);
    if (list_->files.size() > 1) item.name.insert(0, path_ + '/');
    return std::move(item);
  }

  double progress() const override {
    const double share = reader_ ? reader_->progress().value_or(stream_ != nullptr ? stream_->progress() : 0) : 1;
    return (static_cast<double>(index_) + share) / static_cast<double>(list_->files.size());
  }

  bool may_block() const override { return next_ == items_.size() && reader_ && reader_->may_block(); }
  bool is_idle() const override { return may_block() && !stream_->HasBytesReady(); }

 private:
  void Refill() {
    items_.clear();
    next_ = 0;
    try {
      if (reader_) At(path_, [&] { reader_->Read(items_); });
    } catch (const Error&) {
      error_ = std::current_exception();
    }
  }

  void Open() {
    const ListedFile& listed = list_->files[index_];
    path_ = list_->PathOf(listed);
    row_ = 0;
    reader_.reset();
    Require(path_ == "-" || listed.store || PathExists(path_), "{}: there is no such file", path_);
    const bool is_alone = list_->files.size() == 1;
    At(path_, [&] {
      RowFile file = OpenRowFile(path_, listed, options_);
      if (!is_alone && file.content->Peek().empty()) return;  // A part that got no rows.
      stream_ = &file.stream;
      std::optional<RowFormat> format = RowFormatOf(*list_, listed, options_, is_alone);
      if (file.is_pipe && !RowFormatOfName(path_))
        format = RowFormatOfContent(file.content->Peek()).value_or(format.value_or(RowFormat::kJsonLines));
      if (options_.has_lines && format != RowFormat::kLines)
        WarnOnce(fmt::format("--lines does not apply to {}, which has rows of its own", path_), "--lines");
      reader_ = ReaderFor(format.value_or(RowFormat::kJsonLines))(std::move(file));
    });
  }

  static decltype(&ReadJsonLines) ReaderFor(RowFormat format) {
    constexpr decltype(&ReadJsonLines) kReaders[] = {ReadJsonLines,   ReadCsvRows,   ReadTfRecords,
                                                     ReadParquetRows, ReadArrayRows, ReadTextRows};
    return kReaders[static_cast<int>(format)];
  }

  std::shared_ptr<const FileList> list_;
  const SourceOptions options_;
  size_t index_ = 0;
  std::string path_;
  std::unique_ptr<RowReader> reader_;
  const FileStream* stream_ = nullptr;  // The reader owns it.
  int64_t row_ = 0;
  std::vector<Item> items_;
  size_t next_ = 0;
  std::exception_ptr error_;  // It follows those items.
};

}  // namespace

std::shared_ptr<Descriptor> RowFile::Seekable() const {
  if (!is_compressed && stream.whole_file()) return stream.whole_file();
  std::shared_ptr<Descriptor> copy = Descriptor::Temporary();
  for (std::string_view block = content->Next(); !block.empty(); block = content->Next()) copy->Write(block);
  return copy;
}

std::optional<RowFormat> RowFormatOfName(std::string_view path) {
  path = WithoutCompressionSuffix(path);
  if (HasExtension(path, {".jsonl", ".ndjson"})) return RowFormat::kJsonLines;
  if (HasExtension(path, {".csv", ".tsv"})) return RowFormat::kCsv;
  if (HasExtension(path, {".parquet", ".pq"})) return RowFormat::kParquet;
  if (LowerCase(std::string(BaseName(path))).find(".tfrec") != std::string::npos) return RowFormat::kTfRecord;
  return std::nullopt;
}

std::optional<RowFormat> RowFormatOfContent(std::string_view start) {
  if (StartsAsTfRecord(start)) return RowFormat::kTfRecord;
  // A page's header follows the magic number.
  return IsParquet(start) && start.substr(4).starts_with('\x15') ? std::optional(RowFormat::kParquet) : std::nullopt;
}

std::optional<RowFormat> RowFormatOf(const FileList& list, const ListedFile& file, const SourceOptions& options,
                                     bool is_alone) {
  const std::string path = list.PathOf(file);
  if (const std::optional<RowFormat> format = RowFormatOfName(path)) return format;
  if (HasExtension(WithoutCompressionSuffix(path), {".npy", ".npz"}))
    return is_alone && !HasExtension(WithoutCompressionSuffix(path), {".npz"}) ? std::optional(RowFormat::kArray)
                                                                               : std::nullopt;
  if (!file.is_regular()) {
    if (options.has_lines) return RowFormat::kLines;
    return path == "-" ? std::optional(RowFormat::kJsonLines) : std::nullopt;
  }
  try {
    return SniffedFormat(OpenRowFile(path, file, options));
  } catch (const Error& error) {
    // One of many is then reported as an item.
    if (is_alone || error.kind() == ErrorKind::kResource) throw;
    return std::nullopt;
  }
}

std::unique_ptr<ItemSource> OpenRows(std::shared_ptr<const FileList> list, const SourceOptions& options) {
  return std::make_unique<Rows>(std::move(list), options);
}

}  // namespace tensorctl
