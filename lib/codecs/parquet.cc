#include "lib/codecs/parquet.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "lib/arrow/plugin.h"
#include "lib/base/input_file.h"
#include "lib/base/shared_library.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

using PluginColumn = arrow_plugin::Column;

// The module lies beside the program where it was built, in lib/tensorctl where it is installed, and in
// libexec/tensorctl in a wheel.
void* ParquetFunction(const char* name) {
  std::error_code unknown;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  for (const char* place : {".", "../lib/tensorctl", "../libexec/tensorctl"}) {
    const std::string path = folder / place / "libtensorctl_parquet.so";
    if (PathExists(path)) return LibraryFunction("Arrow", path, name);
  }
  FailUnsupported(
      "Parquet needs Arrow, which this build lacks; use a released package, or run ./dev build where pip works");
}

PluginColumn::Kind KindOfDType(DType dtype) {
  if (dtype == DType::kBool) return PluginColumn::kBool;
  if (kFloats.contains(dtype) || dtype == DType::kFloat16) return PluginColumn::kFloat;
  return kSignedInts.contains(dtype)     ? PluginColumn::kSigned
         : kUnsignedInts.contains(dtype) ? PluginColumn::kUnsigned
                                         : PluginColumn::kUnread;
}

DType DTypeOfColumn(const PluginColumn& column) {
  for (int number = 1; number <= static_cast<int>(DType::kUInt64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (KindOfDType(dtype) == column.kind && static_cast<int>(SizeOf(dtype)) == column.width) return dtype;
  }
  Fail(ErrorKind::kInternal, "the column {} has no dtype", std::string_view(column.name));
}

ParquetColumn CopyOfColumn(const PluginColumn& from, int64_t rows) {
  ParquetColumn column{.name = from.name,
                       .is_binary = from.kind == PluginColumn::kBytes,
                       .is_decimal = from.kind == PluginColumn::kDecimalText};
  if (from.kind == PluginColumn::kUnread) return column;
  if (from.is_null != nullptr) column.is_null.assign(from.is_null, from.is_null + rows);
  int64_t count = rows;
  for (int level = 0; level < from.depth - (from.has_strings() ? 1 : 0); ++level)
    count = column.offsets.emplace_back(from.offsets[level], from.offsets[level] + count + 1).back();
  column.values = Tensor(from.has_strings() ? DType::kString : DTypeOfColumn(from), {count});
  const char* bytes = static_cast<const char*>(from.values);
  if (!from.has_strings() && count > 0) std::memcpy(column.values.mutable_bytes(), bytes, column.values.byte_size());
  for (int64_t i = 0; from.has_strings() && i < count; ++i) {
    const int64_t* starts = from.offsets[from.depth - 1];
    column.values.mutable_data<std::string>()[i].assign(bytes + starts[i], bytes + starts[i + 1]);
  }
  return column;
}

// What a plugin's column points to.
struct LentColumn {
  std::vector<const int64_t*> levels;
  std::vector<int64_t> string_starts = {0};
  std::string strings;

  PluginColumn Lend(const ParquetColumn& column) {
    const DType dtype = column.values.dtype();
    PluginColumn lent{.name = column.name.c_str(),
                      .kind = KindOfDType(StorageType(dtype)),
                      .width = static_cast<int>(column.values.element_size()),
                      .values = column.values.bytes(),
                      .is_null = column.is_null.empty() ? nullptr : column.is_null.data()};
    for (const std::vector<int64_t>& level : column.offsets) levels.push_back(level.data());
    if (dtype == DType::kString) {
      for (const std::string& text : column.values.values<std::string>())
        string_starts.push_back(std::ssize(strings.append(text)));
      levels.push_back(string_starts.data());
      lent.kind = column.is_binary ? PluginColumn::kBytes : PluginColumn::kText;
      lent.values = strings.data();
    }
    if (lent.kind == PluginColumn::kUnread) FailUnsupported("{}: Parquet has no type for {}", column.name, dtype);
    lent.depth = static_cast<int>(levels.size());
    lent.offsets = levels.data();
    return lent;
  }
};

void CheckRead(const char* failure) {
  if (failure != nullptr) Fail("it is damaged, or is no Parquet file that Arrow reads: {}", Trimmed(failure));
}

}  // namespace

Tensor ParquetColumn::Row(int64_t row) const {
  Shape shape;
  int64_t begin = row;
  int64_t end = row + 1;
  for (const std::vector<int64_t>& starts : offsets) {
    const int64_t length = begin < end ? starts[begin + 1] - starts[begin] : 0;
    for (int64_t i = begin; i < end; ++i)
      Require(starts[i + 1] - starts[i] == length, "its lists have differing lengths");
    shape.Append(length);
    begin = starts[begin];
    end = starts[end];
  }
  return values.Part(begin, shape);
}

void RequireParquetSupport() { ParquetFunction("TensorctlNewParquetWriter"); }

ParquetReader::ParquetReader(int descriptor) : reader_(TENSORCTL_LOADED(ParquetFunction, TensorctlNewParquetReader)()) {
  arrow_plugin::Batch schema;
  CheckRead(reader_->Open(dup(descriptor), schema));
  total_rows_ = schema.rows;
  for (const PluginColumn& column : std::span(schema.columns, schema.column_count)) names_.emplace_back(column.name);
}

ParquetReader::~ParquetReader() = default;

void ParquetReader::Select(std::span<const uint8_t> is_wanted) { CheckRead(reader_->Select(is_wanted.data())); }

int64_t ParquetReader::Next(std::vector<ParquetColumn>& columns) {
  arrow_plugin::Batch batch;
  CheckRead(reader_->Next(batch));
  columns.resize(batch.column_count);
  for (int i = 0; i < batch.column_count; ++i) columns[i] = CopyOfColumn(batch.columns[i], batch.rows);
  return batch.rows;
}

ParquetWriter::ParquetWriter(OutputFile& file) : file_(file) {
  const auto sink = [](void* context, const char* bytes, size_t size) {
    auto& self = *static_cast<ParquetWriter*>(context);
    try {
      self.file_.Write({bytes, size});
    } catch (...) {
      self.write_error_ = std::current_exception();
    }
    return self.write_error_ == nullptr;
  };
  writer_.reset(TENSORCTL_LOADED(ParquetFunction, TensorctlNewParquetWriter)(sink, this));
}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::Check(const char* failure) const {
  if (write_error_) std::rethrow_exception(write_error_);
  if (failure != nullptr) Fail(ErrorKind::kResource, "Arrow cannot write it: {}", std::string_view(failure));
}

void ParquetWriter::Write(std::span<const ParquetColumn> columns, int64_t rows) {
  std::vector<LentColumn> owners(columns.size());
  std::vector<PluginColumn> lent(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) lent[i] = owners[i].Lend(columns[i]);
  Check(writer_->Write({rows, static_cast<int>(lent.size()), lent.data()}));
}

void ParquetWriter::Close() { Check(writer_->Close()); }

}  // namespace tensorctl
