#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/table.h>
#include <arrow/type.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lib/arrow/failure.h"
#include "lib/arrow/plugin.h"

namespace tensorctl::arrow_plugin {
namespace {

class SinkStream : public arrow::io::OutputStream {
 public:
  SinkStream(Writer::Sink sink, void* context) : sink_(sink), context_(context) {}

  arrow::Status Write(const void* data, int64_t size) override {
    position_ += size;
    return sink_(context_, static_cast<const char*>(data), size) ? arrow::Status::OK() : arrow::Status::IOError("");
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  Writer::Sink sink_;
  void* context_;
  int64_t position_ = 0;
};

std::shared_ptr<arrow::DataType> LeafType(const Column& column) {
  const int size = std::countr_zero(static_cast<unsigned>(column.width));
  switch (column.kind) {
    case Column::kFloat:
      return size == 3 ? arrow::float64() : arrow::float32();
    case Column::kSigned:
      return arrow::SignedIntTypes()[size];
    case Column::kUnsigned:
      return arrow::UnsignedIntTypes()[size];
    case Column::kBool:
      return arrow::boolean();
    default:
      return column.kind == Column::kBytes ? arrow::large_binary() : arrow::large_utf8();
  }
}

std::shared_ptr<arrow::Buffer> Bitmap(const void* flags, int64_t count, bool is_inverted) {
  std::vector<uint8_t> bits((count + 7) / 8);
  for (int64_t i = 0; i < count; ++i)
    bits[i / 8] |= ((static_cast<const uint8_t*>(flags)[i] != 0) != is_inverted ? 1 : 0) << i % 8;
  return arrow::Buffer::FromVector(std::move(bits));
}

// The `count` elements of that level.
std::shared_ptr<arrow::ArrayData> DataOf(const Column& column, int level, int64_t count) {
  const auto is_valid = level == 0 && column.is_null != nullptr ? Bitmap(column.is_null, count, true) : nullptr;
  const auto values = [&](int64_t size) { return arrow::Buffer::Wrap(static_cast<const char*>(column.values), size); };
  if (level == column.depth) {
    const bool is_bool = column.kind == Column::kBool;
    return arrow::ArrayData::Make(
        LeafType(column), count,
        {is_valid, is_bool ? Bitmap(column.values, count, false) : values(count * column.width)});
  }
  const auto offsets = arrow::Buffer::Wrap(column.offsets[level], count + 1);
  const int64_t inner_count = column.offsets[level][count];
  if (column.has_strings() && level + 1 == column.depth)
    return arrow::ArrayData::Make(LeafType(column), count, {is_valid, offsets, values(inner_count)});
  const std::shared_ptr<arrow::ArrayData> inner = DataOf(column, level + 1, inner_count);
  return arrow::ArrayData::Make(arrow::large_list(inner->type), count, {is_valid, offsets}, {inner});
}

class ArrowWriter : public Writer {
 public:
  ArrowWriter(Sink sink, void* context) : stream_(std::make_shared<SinkStream>(sink, context)) {}

  const char* Write(const Batch& row_group) override {
    return FailureOf(failure_, [&] {
      arrow::ArrayVector arrays(row_group.column_count);
      arrow::FieldVector fields(row_group.column_count);
      for (int i = 0; i < row_group.column_count; ++i) {
        arrays[i] = arrow::MakeArray(DataOf(row_group.columns[i], 0, row_group.rows));
        fields[i] = arrow::field(row_group.columns[i].name, arrays[i]->type());
      }
      const auto table = arrow::Table::Make(arrow::schema(fields), arrays, row_group.rows);
      if (file_ == nullptr) {
        // Scores and ids seldom repeat, so a dictionary would only cost time.
        const auto properties = parquet::WriterProperties::Builder()
                                    .memory_pool(arrow::system_memory_pool())
                                    ->compression(arrow::Compression::SNAPPY)
                                    ->disable_dictionary()
                                    ->build();
        ARROW_ASSIGN_OR_RAISE(file_, parquet::arrow::FileWriter::Open(*table->schema(), arrow::system_memory_pool(),
                                                                      stream_, properties));
      }
      return file_->WriteTable(*table, std::max<int64_t>(row_group.rows, 1));
    });
  }

  const char* Close() override {
    return FailureOf(failure_, [&] { return file_->Close(); });
  }

 private:
  std::string failure_;
  std::shared_ptr<SinkStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> file_;
};

}  // namespace
}  // namespace tensorctl::arrow_plugin

tensorctl::arrow_plugin::Writer* TensorctlNewParquetWriter(tensorctl::arrow_plugin::Writer::Sink sink, void* context) {
  return new tensorctl::arrow_plugin::ArrowWriter(sink, context);
}
