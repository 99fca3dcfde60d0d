// Parquet files, a few thousand rows at a time, through the module in lib/arrow. Without it they are refused as
// unsupported. Each object is for one thread at a time.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/output_file.h"
#include "lib/base/tensor.h"

namespace tensorctl {

namespace arrow_plugin {
class Reader;
class Writer;
}  // namespace arrow_plugin

// Some rows of a column: values, or nested lists of them.
struct ParquetColumn {
  std::string name;
  Tensor values;  // All rows' values in one vector. Null if the column was not read.
  // For each level of lists: where each element starts in the next level, and where the last ends.
  std::vector<std::vector<int64_t>> offsets;
  std::vector<uint8_t> is_null;  // By row, or empty if none is.
  bool is_binary = false;        // Its strings are not text.
  bool is_decimal = false;       // Its strings spell numbers.

  bool IsNull(int64_t row) const { return !is_null.empty() && is_null[row] != 0; }
  // Lists of differing lengths within the row are bad input.
  Tensor Row(int64_t row) const;
};

inline bool IsParquet(std::string_view start) { return start.starts_with("PAR1"); }

// Refuses at once what would be refused after a long job.
void RequireParquetSupport();

class ParquetReader {
 public:
  explicit ParquetReader(int descriptor);  // Which stays the caller's.
  ~ParquetReader();

  const std::vector<std::string>& names() const { return names_; }
  int64_t total_rows() const { return total_rows_; }

  void Select(std::span<const uint8_t> is_wanted);  // Once, before the first rows.
  // Returns the number of rows, which is 0 at the end.
  int64_t Next(std::vector<ParquetColumn>& columns);

 private:
  std::unique_ptr<arrow_plugin::Reader> reader_;
  std::vector<std::string> names_;
  int64_t total_rows_ = 0;
};

class ParquetWriter {
 public:
  explicit ParquetWriter(OutputFile& file);
  ParquetWriter(const ParquetWriter&) = delete;
  ~ParquetWriter();

  // One row group, with the types of the first.
  void Write(std::span<const ParquetColumn> columns, int64_t rows);
  void Close();

 private:
  void Check(const char* failure) const;

  OutputFile& file_;
  std::exception_ptr write_error_;  // It cannot be thrown through Arrow.
  std::unique_ptr<arrow_plugin::Writer> writer_;
};

}  // namespace tensorctl
