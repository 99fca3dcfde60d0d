// Files that hold many items. They are read as a stream, so memory does not grow with their size.
#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "lib/base/exact_cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/descriptor.h"
#include "lib/batch/fingerprint.h"
#include "lib/batch/items.h"
#include "lib/codecs/csv.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/little_endian.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/ops/strings/number.h"

namespace tensorctl {
namespace {

class StreamedFile : public ItemSource {
 public:
  explicit StreamedFile(const std::string& path) : file_(path, O_RDONLY), size_(file_.size()) {}

  double progress() const override { return size_ > 0 ? static_cast<double>(taken_) / static_cast<double>(size_) : 0; }

 protected:
  bool is_pipe() const { return size_ == 0; }
  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }

  // Fewer at the end of the file.
  std::string Take(size_t count) {
    while (unread().size() < count && ReadMore()) {
    }
    std::string bytes(unread().substr(0, count));
    start_ += bytes.size();
    taken_ += std::ssize(bytes);
    return bytes;
  }

  // Without its line ending, or a byte-order mark.
  std::optional<std::string> TakeLine() {
    size_t end = unread().find('\n');
    for (size_t searched = unread().size(); end == std::string_view::npos && ReadMore(); searched = unread().size())
      end = unread().find('\n', searched);
    if (unread().empty()) return std::nullopt;
    std::string line = Take(end == std::string_view::npos ? unread().size() : end + 1);
    if (line.ends_with('\n')) line.pop_back();
    if (line.ends_with('\r')) line.pop_back();
    if (++line_number_ > 1) return line;
    Require(!line.starts_with("\xff\xfe") && !line.starts_with("\xfe\xff"), "it is UTF-16 text: save it as UTF-8");
    Require(Trimmed(line).find('\r') == std::string::npos, "its lines end in CR alone: save it with LF or CRLF");
    return std::string(WithoutByteOrderMark(line));
  }

  std::optional<std::string> TakeFilledLine() {
    std::optional<std::string> line = TakeLine();
    while (line && Trimmed(*line).empty()) line = TakeLine();
    return line;
  }

  int64_t line_number_ = 0;

 private:
  bool ReadMore() {
    constexpr size_t kBlock = 1 << 16;
    buffer_.erase(0, std::exchange(start_, 0));
    return file_.ReadSome(buffer_, kBlock);
  }

  Descriptor file_;
  int64_t size_;
  int64_t taken_ = 0;
  std::string buffer_;
  size_t start_ = 0;
};

class JsonLines : public StreamedFile {
 public:
  using StreamedFile::StreamedFile;

  std::optional<Item> Next() override {
    std::optional<std::string> line = TakeFilledLine();
    if (!line) return std::nullopt;
    const uint64_t content = Fingerprint64(*line);
    return Item{.content = content, .line = line_number_, .open = [bytes = Bytes::Of(std::move(*line))] {
                  return OpenTensorBytes(bytes);
                }};
  }

  bool may_block() const override {
    return is_pipe() && unread().find('\n', unread().find_first_not_of(" \t\r\n")) == std::string_view::npos;
  }
};

// A cell is text for a string input, and otherwise a number or JSON.
Tensor CellValue(const std::string& cell, DType dtype) {
  if (dtype == DType::kString || dtype == DType::kUnknown) return Tensor::Scalar(cell);
  const std::string_view text = Trimmed(cell);
  Require(!text.empty(), "the cell is empty");
  if (text == "TRUE" || text == "True" || text == "FALSE" || text == "False")
    return ExactCast(Tensor::Scalar(text[0] == 'T'), dtype);
  if (!(kFloats | kHalves).contains(dtype) || text.starts_with('[')) return OpenJsonLiteral(text).read(dtype);
  Tensor number(DType::kFloat64, {});
  ParseElement(text, number, 0);
  return ExactCast(number, dtype);
}

class CsvRows : public StreamedFile {
 public:
  explicit CsvRows(const std::string& path) : StreamedFile(path) {
    std::string header = TakeFilledLine().value_or("");
    if (header.size() == 5 && header.starts_with("sep=")) header = TakeFilledLine().value_or("");  // A hint to Excel.
    Require(!header.empty(), "it has no header line to name its columns");
    delimiter_ = CsvDelimiterOf(header);
    is_padded_ = IsPaddedCsv(header, delimiter_);
    std::vector<std::string> names = SplitCsvRecord(WholeRecord(header), delimiter_, is_padded_);
    for (std::string& name : names) name = std::string(Trimmed(name));
    names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
  }

  std::optional<Item> Next() override {
    std::optional<std::string> first_line = TakeFilledLine();
    // A spreadsheet writes a blank row as its delimiters.
    while (first_line && first_line->find_first_not_of(delimiter_) == std::string::npos) first_line = TakeFilledLine();
    if (!first_line) return std::nullopt;
    Item item{.line = line_number_};
    const std::string record = WholeRecord(*first_line);
    item.content = Fingerprint64(record);
    item.open = [record, names = names_, delimiter = delimiter_, is_padded = is_padded_] {
      std::vector<std::string> cells = SplitCsvRecord(record, delimiter, is_padded);
      Require(cells.size() == names->size(), "it has {} fields, but the header has {}", cells.size(), names->size());
      std::vector<TensorSource> values;
      for (size_t i = 0; i < cells.size(); ++i) {
        // A column with no name, such as the index that pandas writes, is not a value with no name.
        if (!(*names)[i].empty())
          values.push_back({(*names)[i], [cell = std::move(cells[i])](DType dtype) { return CellValue(cell, dtype); }});
      }
      return values;
    };
    return item;
  }

 private:
  std::string WholeRecord(std::string record) {
    const int64_t first = line_number_;
    for (bool is_open = EndsInsideQuotes(record, delimiter_, false, is_padded_); is_open;) {
      const std::optional<std::string> line = TakeLine();
      if (!line) Fail("line {}: a quote is never closed", first);
      record.append("\n").append(*line);
      is_open = EndsInsideQuotes(*line, delimiter_, true, is_padded_);
    }
    return record;
  }

  char delimiter_ = ',';
  bool is_padded_ = false;
  std::shared_ptr<const std::vector<std::string>> names_;
};

// Each record is a length of 8 bytes and its checksum, then the bytes and theirs.
class TfRecords : public StreamedFile {
 public:
  using StreamedFile::StreamedFile;

  std::optional<Item> Next() override {
    const std::string header = Take(12);
    if (header.empty()) return std::nullopt;
    Require(header.size() == 12 && Checksum().Add(header.substr(0, 8)).Masked() == FieldAt<uint32_t>(header, 8),
            "record {} has no valid length: the file is damaged, compressed or not a TFRecord file", count_);
    const auto length = FieldAt<uint64_t>(header, 0);
    const Tensor record = Tensor::Scalar(Take(length));
    const std::string checksum = Take(4);
    Require(checksum.size() == 4, "the file ends inside record {}", count_++);
    const auto stored = FieldAt<uint32_t>(checksum, 0);
    return Item{.content = stored, .is_record = true, .open = [record, stored]() -> std::vector<TensorSource> {
                  Require(Checksum().Add(record.scalar<std::string>()).Masked() == stored, "its checksum is wrong");
                  return {{"", [record](DType dtype) { return ExactCast(record, dtype); }}};
                }};
  }

 private:
  int64_t count_ = 0;
};

class ArrayRows : public ItemSource {
 public:
  explicit ArrayRows(const std::string& path) : array_(DecodeNpy(MapFile(path))) {
    Require(array_.rank() > 0, "it holds a scalar, which has no rows");
  }

  std::optional<Item> Next() override {
    if (next_ == array_.dim(0)) return std::nullopt;
    const Shape shape = array_.shape().Slice(1);
    const Tensor row = array_.Part(next_++ * shape.size(), shape);
    return Item{
        .content = TensorFingerprint(row), .lacks_batch_axis = true, .open = [row]() -> std::vector<TensorSource> {
          return {{"", [row](DType dtype) { return ExactCast(row, dtype); }}};
        }};
  }

  double progress() const override {
    return static_cast<double>(next_) / static_cast<double>(std::max<int64_t>(array_.dim(0), 1));
  }

 private:
  Tensor array_;
  int64_t next_ = 0;
};

bool IsCsv(std::string_view path) { return HasExtension(path, {".csv", ".tsv"}); }
bool IsTfRecord(std::string_view path) {
  return path.substr(path.rfind('/') + 1).find(".tfrec") != std::string_view::npos;
}

// One file after another. Rows count from 0 in each.
class Rows : public ItemSource {
 public:
  explicit Rows(std::vector<std::string> paths) : paths_(std::move(paths)), file_(Open(paths_[0])) {}

  std::optional<Item> Next() override {
    for (;;) {
      if (std::optional<Item> item = At(paths_[index_], [&] { return file_->Next(); })) {
        item->name = paths_.size() == 1 ? std::to_string(row_++) : fmt::format("{}/{}", paths_[index_], row_++);
        return item;
      }
      if (index_ + 1 == paths_.size()) return std::nullopt;
      file_ = Open(paths_[++index_]);
      row_ = 0;
    }
  }

  double progress() const override {
    return (static_cast<double>(index_) + file_->progress()) / static_cast<double>(paths_.size());
  }
  bool may_block() const override { return file_->may_block(); }

 private:
  static std::unique_ptr<ItemSource> Open(const std::string& path) {
    Require(path == "-" || PathExists(path), "{}: there is no such file", path);
    return At(path, [&]() -> std::unique_ptr<ItemSource> {
      if (path.ends_with(".npy")) return std::make_unique<ArrayRows>(path);
      if (IsCsv(path)) return std::make_unique<CsvRows>(path);
      if (IsTfRecord(path)) return std::make_unique<TfRecords>(path);
      return std::make_unique<JsonLines>(path);
    });
  }

  std::vector<std::string> paths_;
  std::unique_ptr<ItemSource> file_;
  size_t index_ = 0;
  int64_t row_ = 0;
};

}  // namespace

bool IsRowFile(std::string_view path) {
  return HasExtension(path, {".jsonl", ".ndjson"}) || IsCsv(path) || IsTfRecord(path);
}

std::unique_ptr<ItemSource> OpenRows(std::vector<std::string> paths) {
  return std::make_unique<Rows>(std::move(paths));
}

}  // namespace tensorctl
