#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <malloc.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "lib/arrow/failure.h"
#include "lib/arrow/plugin.h"

namespace tensorctl::arrow_plugin {
namespace {

using ArrayPointer = std::shared_ptr<arrow::Array>;

// An array of any type as lists of numbers or strings. What is neither, such as a date, becomes its text.
class FlatArray {
 public:
  arrow::Status Fill(ArrayPointer array, Column& column) {
    rows_ = array->length();
    for (ArrayPointer inner = std::move(array); inner != nullptr;) {
      leaves_ = inner;
      MarkNulls();
      ARROW_ASSIGN_OR_RAISE(inner, Descend());
    }
    ARROW_RETURN_NOT_OK(FillValues(column));
    for (const std::vector<int64_t>& level : offsets_) levels_.push_back(level.data());
    column.depth = static_cast<int>(levels_.size());
    column.offsets = levels_.data();
    column.is_null = is_null_.empty() ? nullptr : is_null_.data();
    return arrow::Status::OK();
  }

 private:
  void MarkNulls() {
    if (leaves_->null_count() == 0) return;
    is_null_.resize(rows_);
    for (int64_t i = 0; i < leaves_->length(); ++i) {
      if (!leaves_->IsNull(i)) continue;
      int64_t row = i;
      for (size_t level = offsets_.size(); level-- > 0;)
        row = std::ranges::upper_bound(offsets_[level], row) - offsets_[level].begin() - 1;
      is_null_[row] = 1;
    }
  }

  template <class Lists>
  ArrayPointer ItemsOf() {
    const auto& lists = static_cast<const Lists&>(*leaves_);
    std::vector<int64_t>& starts = offsets_.emplace_back(lists.length() + 1);
    for (int64_t i = 0; i <= lists.length(); ++i) starts[i] = lists.value_offset(i) - lists.value_offset(0);
    return lists.values()->Slice(lists.value_offset(0), starts.back());
  }

  // Null at the leaves.
  arrow::Result<ArrayPointer> Descend() {
    switch (leaves_->type_id()) {
      case arrow::Type::LIST:
        return ItemsOf<arrow::ListArray>();
      case arrow::Type::LARGE_LIST:
        return ItemsOf<arrow::LargeListArray>();
      case arrow::Type::FIXED_SIZE_LIST:
        return ItemsOf<arrow::FixedSizeListArray>();
      case arrow::Type::EXTENSION:
        return static_cast<const arrow::ExtensionArray&>(*leaves_).storage();
      case arrow::Type::STRUCT:  // Hugging Face keeps a picture or a clip as its bytes and its path.
        return static_cast<const arrow::StructArray&>(*leaves_).GetFieldByName("bytes");
      default:
        return ArrayPointer();
    }
  }

  static arrow::Status AppendString(const arrow::Array& array, int64_t i, std::string& text) {
    if (array.IsNull(i)) return arrow::Status::OK();
    if (arrow::is_binary_like(array.type_id())) {
      text += static_cast<const arrow::BinaryArray&>(array).GetView(i);
    } else if (arrow::is_large_binary_like(array.type_id())) {
      text += static_cast<const arrow::LargeBinaryArray&>(array).GetView(i);
    } else if (array.type_id() == arrow::Type::DICTIONARY) {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return AppendString(*coded.dictionary(), coded.GetValueIndex(i), text);
    } else {
      ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Scalar> value, array.GetScalar(i));
      text += value->ToString();
    }
    return arrow::Status::OK();
  }

  arrow::Status FillValues(Column& column) {
    const arrow::Type::type type = leaves_->type_id();
    if (arrow::is_integer(type) || arrow::is_floating(type)) {
      column.kind = arrow::is_floating(type)         ? Column::kFloat
                    : arrow::is_signed_integer(type) ? Column::kSigned
                                                     : Column::kUnsigned;
      column.width = leaves_->type()->byte_width();
      column.values = leaves_->data()->GetValues<char>(1, leaves_->offset() * column.width);
      return arrow::Status::OK();
    }
    column.width = 1;
    if (type == arrow::Type::BOOL) {
      column.kind = Column::kBool;
      for (int64_t i = 0; i < leaves_->length(); ++i)
        bytes_ += static_cast<char>(static_cast<const arrow::BooleanArray&>(*leaves_).Value(i));
    } else {
      column.kind = arrow::is_decimal(type)  ? Column::kDecimalText
                    : arrow::is_binary(type) ? Column::kBytes
                                             : Column::kText;
      std::vector<int64_t>& starts = offsets_.emplace_back(leaves_->length() + 1);
      for (int64_t i = 0; i < leaves_->length(); ++i) {
        ARROW_RETURN_NOT_OK(AppendString(*leaves_, i, bytes_));
        starts[i + 1] = std::ssize(bytes_);
      }
    }
    column.values = bytes_.data();
    return arrow::Status::OK();
  }

  int64_t rows_ = 0;
  ArrayPointer leaves_;
  std::vector<std::vector<int64_t>> offsets_;
  std::vector<const int64_t*> levels_;
  std::vector<uint8_t> is_null_;
  std::string bytes_;
};

void AppendLeafColumns(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) AppendLeafColumns(child, leaves);
}

class ArrowReader : public Reader {
 public:
  const char* Open(int descriptor, Batch& schema) override {
    return FailureOf(failure_, [&] {
      // Page by page, so that memory does not grow with a row group either.
      parquet::ReaderProperties pages(arrow::system_memory_pool());
      pages.enable_buffered_stream();
      pages.set_page_checksum_verification(true);
      parquet::ArrowReaderProperties arrays;
      arrays.set_pre_buffer(false);
      ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(descriptor, arrow::system_memory_pool()));
      parquet::arrow::FileReaderBuilder builder;
      ARROW_RETURN_NOT_OK(builder.Open(file, pages));
      ARROW_ASSIGN_OR_RAISE(file_, builder.memory_pool(arrow::system_memory_pool())->properties(arrays)->Build());
      for (const auto& field : file_->manifest().schema_fields) columns_.push_back({field.field->name().c_str()});
      schema = {file_->parquet_reader()->metadata()->num_rows(), static_cast<int>(columns_.size()), columns_.data()};
      return arrow::Status::OK();
    });
  }

  const char* Select(const uint8_t* is_wanted) override {
    return FailureOf(failure_, [&] {
      for (size_t i = 0; i < columns_.size(); ++i) {
        if (is_wanted[i] == 0) continue;
        selected_.push_back(i);
        AppendLeafColumns(file_->manifest().schema_fields[i], leaves_);
      }
      return arrow::Status::OK();
    });
  }

  const char* Next(Batch& batch) override {
    return FailureOf(failure_, [&] {
      batch = {};
      std::shared_ptr<arrow::RecordBatch> rows;
      while (rows == nullptr || rows->num_rows() == 0) {
        if (group_ == nullptr && next_group_ == file_->num_row_groups()) return arrow::Status::OK();
        if (group_ == nullptr) ARROW_RETURN_NOT_OK(OpenGroup(next_group_++));
        ARROW_RETURN_NOT_OK(group_->ReadNext(&rows));
        if (rows == nullptr) group_.reset();
      }
      ARROW_RETURN_NOT_OK(rows->Validate());
      arrays_ = std::vector<FlatArray>(selected_.size());
      for (size_t k = 0; k < selected_.size(); ++k)
        ARROW_RETURN_NOT_OK(arrays_[k].Fill(rows->column(static_cast<int>(k)), columns_[selected_[k]]));
      batch = {rows->num_rows(), static_cast<int>(columns_.size()), columns_.data()};
      return arrow::Status::OK();
    });
  }

 private:
  arrow::Status OpenGroup(int index) {
    constexpr int64_t kBytesPerBatch = 1 << 20;
    constexpr int64_t kMostRowsPerBatch = 4096;
    const auto group = file_->parquet_reader()->metadata()->RowGroup(index);
    const int64_t row_bytes = std::max<int64_t>(group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1), 1);
#ifdef __GLIBC__
    // Threads take turns at reading, and each one's heap would keep the freed pages of a large group.
    if (group->total_byte_size() > 4 * kBytesPerBatch) malloc_trim(0);
#endif
    file_->set_batch_size(std::clamp<int64_t>(kBytesPerBatch / row_bytes, 1, kMostRowsPerBatch));
    ARROW_ASSIGN_OR_RAISE(group_, file_->GetRecordBatchReader({index}, leaves_));
    return arrow::Status::OK();
  }

  std::string failure_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> group_;
  int next_group_ = 0;
  std::vector<Column> columns_;
  std::vector<size_t> selected_;
  std::vector<int> leaves_;
  std::vector<FlatArray> arrays_;
};

}  // namespace
}  // namespace tensorctl::arrow_plugin

tensorctl::arrow_plugin::Reader* TensorctlNewParquetReader() { return new tensorctl::arrow_plugin::ArrowReader(); }
