// A spool as Parquet, a row group at a time.
#include <cstring>
#include <utility>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/batch/stacks.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/parquet.h"
#include "lib/sources/cells.h"

namespace tensorctl {
namespace {

class ColumnBuilder {
 public:
  ColumnBuilder(std::string name, DType dtype, bool is_binary, int depth = 0)
      : name_(std::move(name)), dtype_(dtype), is_binary_(is_binary), offsets_(depth, {0}) {}

  size_t byte_size() const { return bytes_.size() + text_bytes_; }

  void AddNull() {
    is_null_.push_back(1);
    if (!offsets_.empty()) return offsets_[0].push_back(offsets_[0].back());
    dtype_ == DType::kString ? AddString("") : static_cast<void>(bytes_.append(SizeOf(dtype_), '\0'));
  }

  void AddText(std::string_view text) {
    is_null_.push_back(0);
    AddString(text);
  }

  void AddKey(const Key& key) {
    if (key.is_null()) return AddNull();
    if (dtype_ == DType::kString) return AddText(key.text);
    is_null_.push_back(0);
    if (dtype_ == DType::kInt64) return AppendField(bytes_, ParseInteger(key.text).value_or(0));
    AppendField(bytes_, NumberInCell(key.text, DecimalMark::kPoint).value_or(0));
  }

  void AddResult(const SpoolReader& item, size_t k) {
    if (!item.error.empty()) return AddNull();
    is_null_.push_back(0);
    int64_t lists = 1;
    for (size_t axis = 0; axis < offsets_.size(); ++axis) {
      const int64_t length = item.layouts[k].shape.dims()[axis];
      for (int64_t i = 0; i < lists; ++i) offsets_[axis].push_back(offsets_[axis].back() + length);
      lists *= length;
    }
    bytes_ += item.numbers[k];
    for (const std::string& text : item.strings[k]) AddString(text);
  }

  // Leaves it empty.
  ParquetColumn Take() {
    Tensor values = dtype_ == DType::kString ? Tensor::Vector(std::exchange(strings_, {}))
                                             : Tensor(dtype_, {static_cast<int64_t>(bytes_.size() / SizeOf(dtype_))});
    if (!bytes_.empty()) std::memcpy(values.mutable_bytes(), bytes_.data(), bytes_.size());
    bytes_.clear();
    text_bytes_ = 0;
    return {name_, kHalves.contains(dtype_) ? Cast(values, DType::kFloat32) : values,
            std::exchange(offsets_, std::vector<std::vector<int64_t>>(offsets_.size(), {0})),
            std::exchange(is_null_, {}), is_binary_};
  }

 private:
  void AddString(std::string_view text) { text_bytes_ += sizeof(std::string) + strings_.emplace_back(text).size(); }

  std::string name_;
  DType dtype_;
  bool is_binary_;
  std::vector<std::vector<int64_t>> offsets_;
  std::vector<uint8_t> is_null_;
  std::string bytes_;
  std::vector<std::string> strings_;
  size_t text_bytes_ = 0;
};

std::vector<ColumnBuilder> ColumnsOfStack(const Stack& stack) {
  std::vector<ColumnBuilder> columns = {{"id", DType::kString, !stack.ids.are_utf8}};
  for (const auto& [k, name] : stack.columns.keys) {
    const Stack::Keys& keys = stack.keys[k];
    columns.emplace_back(name,
                         keys.are_integers  ? DType::kInt64
                         : keys.are_numbers ? DType::kFloat64
                                            : DType::kString,
                         !keys.are_utf8);
  }
  for (size_t k = 0; k < stack.layouts.size(); ++k) {
    const ResultLayout& layout = stack.layouts[k];
    const bool is_single = layout.shape.size() == 1 && !stack.results[k].is_list;
    columns.emplace_back(stack.columns.results[k], layout.dtype, !stack.strings[k].are_utf8,
                         is_single ? 0 : layout.shape.rank());
  }
  columns.emplace_back("error", DType::kString, false);
  return columns;
}

}  // namespace

void WriteStackedParquet(const Stack& stack, OutputFile& file) {
  constexpr size_t kBytesPerRowGroup = 1 << 23;
  std::vector<ColumnBuilder> builders = ColumnsOfStack(stack);
  ParquetWriter writer(file);
  int64_t rows = 0;
  const auto write_group = [&] {
    std::vector<ParquetColumn> columns(builders.size());
    for (size_t i = 0; i < columns.size(); ++i) columns[i] = builders[i].Take();
    writer.Write(columns, std::exchange(rows, 0));
  };
  for (SpoolReader item(stack.spool, stack.format); item.Next();) {
    auto builder = builders.begin();
    builder++->AddText(item.id);
    for (const auto& [k, name] : stack.columns.keys) builder++->AddKey(item.kept[k]);
    for (size_t k = 0; k < stack.layouts.size(); ++k) builder++->AddResult(item, k);
    item.error.empty() ? builder->AddNull() : builder->AddText(Printable(item.error));
    ++rows;
    size_t bytes = 0;
    for (const ColumnBuilder& column : builders) bytes += column.byte_size();
    if (bytes >= kBytesPerRowGroup) write_group();
  }
  if (rows > 0 || stack.rows == 0) write_group();
  writer.Close();
}

}  // namespace tensorctl
