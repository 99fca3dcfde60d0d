// The rows of a Parquet file.
#include <algorithm>
#include <bit>
#include <utility>

#include "lib/base/cast.h"
#include "lib/base/exact_cast.h"
#include "lib/base/stored_tensor.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/json_text.h"
#include "lib/codecs/parquet.h"
#include "lib/sources/cells.h"
#include "lib/sources/plain_numbers.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

// The range of a row's values.
std::pair<int64_t, int64_t> ValuesOfRow(const ParquetColumn& column, int64_t row) {
  std::pair range(row, row + 1);
  for (const std::vector<int64_t>& starts : column.offsets) range = {starts[range.first], starts[range.second]};
  return range;
}

struct ParquetBlock : ItemBlock {
  std::vector<TensorSource> Open(int64_t row) const override {
    std::vector<TensorSource> values;
    values.reserve(columns.size());
    for (const ParquetColumn& column : columns) values.push_back(ValueOf(column, row));
    return values;
  }

  TensorSource ValueOf(const ParquetColumn& column, int64_t row) const {
    if (!column.values || column.IsNull(row))
      return {column.name, [](DType /*dtype*/) -> Tensor { Fail("it is null"); }, [] { return "null"; }};
    if (column.values.dtype() == DType::kString && column.offsets.empty()) {
      const std::string& cell = column.values.data<std::string>()[row];
      const bool is_media = column.is_binary && IsMedia(cell);
      TensorSource value = is_media ? MediaSource(Bytes::Of(cell), *preprocessing) : CellSource("", cell);
      value.name = column.name;
      return value;
    }
    return {column.name, [&column, row](DType dtype) {
              // A float input rounds a long integer, as it does from text.
              const Tensor value = column.Row(row);
              const bool widens = kFloats.contains(dtype) && kInts.contains(value.dtype());
              return ExactCast(widens ? Cast(value, DType::kFloat64) : value, dtype);
            }};
  }

  bool ReadPlain(std::span<const Item> items, const PlainColumns& plain, double* numbers, Key* keys) const override {
    constexpr double kExactInFloat64 = 0x1p53;
    for (size_t i = 0; i < plain.numbers.size(); ++i) {
      const ParquetColumn& column = columns[plain.numbers[i]];
      const int64_t width = plain.widths[i];
      if (!column.values || column.offsets.size() > 1) return false;
      const int64_t* starts = column.offsets.empty() ? nullptr : column.offsets[0].data();
      const auto is_faulty = [&](const Item& item) {
        return column.IsNull(item.row) || (starts != nullptr && starts[item.row + 1] - starts[item.row] != width);
      };
      if ((starts != nullptr || !column.is_null.empty()) && std::ranges::any_of(items, is_faulty)) return false;
      const auto start_of = [starts](int64_t row) { return starts != nullptr ? starts[row] : row; };
      if (!WidenNumbers(column.values, items, start_of, width, kExactInFloat64, numbers, plain.row_size)) return false;
      numbers += width;
    }
    for (const Item& item : items) {
      for (const int index : plain.keys) *keys++ = KeyIn(columns[index], item.row);
    }
    return true;
  }

  Key KeyIn(const ParquetColumn& column, int64_t row) const {
    if (!column.values || column.IsNull(row) || !column.offsets.empty() || kHalves.contains(column.values.dtype()))
      return KeyOf(ValueOf(column, row));
    if (column.values.dtype() == DType::kString) return {Key::kText, column.values.data<std::string>()[row]};
    Key key{Key::kJson};
    AppendJsonRow(key.text, column.values, row);
    return key;
  }

  std::vector<ParquetColumn> columns;
  std::shared_ptr<const Preprocessing> preprocessing;
};

// Adds a column to the hash of each row. Most values are one word, which is mixed in without a call.
void HashColumn(const ParquetColumn& column, std::span<uint64_t> hashes) {
  const auto mix = [&](const auto& word_of) {
    for (int64_t row = 0; row < std::ssize(hashes); ++row) {
      const uint64_t word = column.IsNull(row) ? ~uint64_t{0} : word_of(row);
      hashes[row] = (std::rotl(hashes[row], 27) ^ word) * 0x9e3779b97f4a7c15;
    }
  };
  const Tensor& values = column.values;
  const size_t width = values.element_size();
  if (values.dtype() == DType::kString) {
    mix([&](int64_t row) {
      uint64_t word = 0;
      for (auto [i, end] = ValuesOfRow(column, row); i < end; ++i)
        word = JoinFingerprints(word, Fingerprint64(values.data<std::string>()[i]));
      return word;
    });
  } else if (!column.offsets.empty() || width < 4) {
    mix([&](int64_t row) {
      const auto [begin, end] = ValuesOfRow(column, row);
      return Fingerprint64(ElementBytes(values).substr(begin * width, (end - begin) * width));
    });
  } else if (width == 4) {
    mix([words = values.data<uint32_t>()](int64_t row) { return words[row]; });
  } else {
    mix([words = values.data<uint64_t>()](int64_t row) { return words[row]; });
  }
}

class ParquetRows : public RowReader {
 public:
  explicit ParquetRows(RowFile file)
      : stream_(file.stream),
        file_(file.Seekable()),
        content_(std::move(file.content)),
        reader_(file_->number()),
        preprocessing_(std::make_shared<Preprocessing>(file.options.preprocessing)) {
    const SourceOptions& options = file.options;
    const auto is_input = [&](const std::string& name) { return options.inputs.contains(FoldedName(name)); };
    const bool reads_all = options.reads_all_columns || std::ranges::none_of(reader_.names(), is_input);
    std::vector<uint8_t> is_wanted;
    for (const std::string& name : reader_.names()) {
      const std::string folded = FoldedName(name);
      is_wanted.push_back(reads_all || is_input(name) || folded == "id" || options.keys.contains(folded) ? 1 : 0);
    }
    reader_.Select(is_wanted);
  }

  void Read(std::vector<Item>& items) override {
    const auto block = std::make_shared<ParquetBlock>();
    const int64_t rows = reader_.Next(block->columns);
    stream_.RequireUnchanged();
    if (rows == 0) return;
    if (!header_) header_ = HeaderOf(block->columns);
    block->header = header_;
    block->preprocessing = preprocessing_;
    std::vector<uint64_t> hashes(rows);
    for (const ParquetColumn& column : block->columns) {
      if (column.values) HashColumn(column, hashes);
    }
    items.reserve(rows);
    for (int64_t row = 0; row < rows; ++row) items.push_back({.content = hashes[row], .block = block, .row = row});
    done_ += rows;
  }

  std::optional<double> progress() const override {
    return static_cast<double>(done_) / static_cast<double>(std::max<int64_t>(reader_.total_rows(), 1));
  }

 private:
  static std::shared_ptr<const Header> HeaderOf(std::span<const ParquetColumn> columns) {
    auto header = std::make_shared<Header>();
    for (const ParquetColumn& column : columns) {
      const DType dtype = column.values ? column.values.dtype() : DType::kUnknown;
      const bool is_index = column.name.starts_with("__index_level_");  // pandas stores its own.
      header->names.push_back(column.name);
      header->is_numeric.push_back(!is_index && (kPlainTypes.contains(dtype) || column.is_decimal));
      header->hash = JoinFingerprints(
          header->hash, Fingerprint64(fmt::format("{} {} {}", dtype, column.offsets.size(), column.name)));
    }
    return header;
  }

  const FileStream& stream_;
  std::shared_ptr<Descriptor> file_;
  std::unique_ptr<ByteStream> content_;  // It owns `stream_`.
  ParquetReader reader_;
  std::shared_ptr<const Preprocessing> preprocessing_;
  std::shared_ptr<const Header> header_;
  int64_t done_ = 0;
};

}  // namespace

std::unique_ptr<RowReader> ReadParquetRows(RowFile file) { return std::make_unique<ParquetRows>(std::move(file)); }

}  // namespace tensorctl
