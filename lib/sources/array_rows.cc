// The rows of one .npy file, as a table of one column with no name.
#include <algorithm>
#include <utility>

#include "lib/codecs/tensor_hash.h"
#include "lib/sources/plain_numbers.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

struct ArrayBlock : ItemBlock {
  std::vector<TensorSource> Open(int64_t row) const override { return {SourceOf("", Row(row))}; }

  bool ReadPlain(std::span<const Item> items, const PlainColumns& columns, double* numbers,
                 Key* /*keys*/) const override {
    constexpr double kExactInFloat32 = 0x1p24;
    return columns.numbers.size() == 1 && columns.widths[0] == row_size &&
           WidenNumbers(
               array, items, [&](int64_t row) { return row * row_size; }, row_size, kExactInFloat32, numbers, row_size);
  }

  bool LacksBatchAxis(int64_t /*row*/) const override { return true; }

  Tensor Row(int64_t row) const { return array.Part(row * row_size, row_shape); }

  Tensor array;
  Shape row_shape;
  int64_t row_size = 0;
};

class ArrayRows : public RowReader {
 public:
  explicit ArrayRows(RowFile file) {
    const bool is_mappable = !file.is_compressed && file.stream.whole_file();
    if (is_mappable) file.stream.RequireUnchanged();
    block_->array = DecodeNpy(is_mappable ? MapFile(file.path) : Bytes::Of(file.content->ReadToEnd())).Aligned();
    Require(block_->array.rank() > 0, "it holds a scalar, which has no rows");
    block_->row_shape = block_->array.shape().Slice(1);
    block_->row_size = block_->row_shape.size();
    block_->header = std::make_shared<Header>(Header{{""}, {true}});
    content_ = std::move(file.content);
  }

  void Read(std::vector<Item>& items) override {
    for (size_t bytes = 0; next_ < block_->array.dim(0) && items.size() < kRowsPerBlock && bytes < kBytesPerBlock;
         ++next_) {
      const Tensor row = block_->Row(next_);
      items.push_back({.content = TensorFingerprint(row), .block = block_, .row = next_});
      bytes += row.byte_size();
    }
  }

  std::optional<double> progress() const override {
    return static_cast<double>(next_) / static_cast<double>(std::max<int64_t>(block_->array.dim(0), 1));
  }

 private:
  std::unique_ptr<ByteStream> content_;
  std::shared_ptr<ArrayBlock> block_ = std::make_shared<ArrayBlock>();
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<RowReader> ReadArrayRows(RowFile file) { return std::make_unique<ArrayRows>(std::move(file)); }

}  // namespace tensorctl
