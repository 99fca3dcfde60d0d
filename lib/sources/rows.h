// Files that hold many items. They are read as a stream, so memory does not grow with their size.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/feeds/media.h"
#include "lib/sources/item.h"
#include "lib/sources/listed_file.h"

namespace tensorctl {

struct SourceOptions {
  Preprocessing preprocessing;
  bool has_lines = false;  // A file that is no table is text, with an item a line.
  // Folded names. They tell a header from a title, and which of a Parquet file's columns need not be read.
  std::set<std::string> inputs;
  std::set<std::string> keys;
  bool reads_all_columns = false;
  bool is_paired = false;
  bool skips_empty_rows = false;  // As a job does that has a progress record of version 1.
};

enum class RowFormat { kJsonLines, kCsv, kTfRecord, kParquet, kArray, kLines };

std::optional<RowFormat> RowFormatOfName(std::string_view path);
// Of the formats that have a magic number or a checksum.
std::optional<RowFormat> RowFormatOfContent(std::string_view start);
// By its name, or else by a look into it. An .npy file has rows only if it `is_alone`.
std::optional<RowFormat> RowFormatOf(const FileList& list, const ListedFile& file, const SourceOptions& options,
                                     bool is_alone);

// One file after another; RowFormatOf has a format for each that is not empty. Rows count from 0 in each.
std::unique_ptr<ItemSource> OpenRows(std::shared_ptr<const FileList> list, const SourceOptions& options);

// Reads one file, and leaves the items without names.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Appends the next few items, or none at the end. Those that it appends before it throws are good.
  virtual void Read(std::vector<Item>& items) = 0;
  virtual bool may_block() const { return false; }
  virtual std::optional<double> progress() const { return std::nullopt; }  // Where the file's position does not tell.
};

struct RowFile {
  std::string path;
  std::unique_ptr<ByteStream> content;  // Decompressed.
  const FileStream& stream;             // The one at the bottom of `content`.
  bool is_compressed;
  bool is_pipe;
  const SourceOptions& options;

  // A file that has the content, for a format that is not read from start to end.
  std::shared_ptr<Descriptor> Seekable() const;
};

inline constexpr size_t kRowsPerBlock = 256;
inline constexpr size_t kBytesPerBlock = 1 << 18;

std::unique_ptr<RowReader> ReadJsonLines(RowFile file);
std::unique_ptr<RowReader> ReadTextRows(RowFile file);
std::unique_ptr<RowReader> ReadCsvRows(RowFile file);
std::unique_ptr<RowReader> ReadTfRecords(RowFile file);
std::unique_ptr<RowReader> ReadParquetRows(RowFile file);
std::unique_ptr<RowReader> ReadArrayRows(RowFile file);

inline constexpr size_t kTfRecordHeader = 12;
bool StartsAsTfRecord(std::string_view start);

}  // namespace tensorctl
