// The two ways in which a table finds a key's row.
#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/hash.h"
#include "lib/ops/state/table.h"

namespace tensorctl {
namespace {

std::string_view ElementAt(const Tensor& keys, int64_t index) {
  if (keys.dtype() == DType::kString) return keys.data<std::string>()[index];
  return ElementBytes(keys).substr(index * keys.element_size(), keys.element_size());
}

// Open addressing with linear probing, over rows that have no gaps.
class HashTable : public Table {
 public:
  using Table::Table;

 private:
  struct Slot {
    uint64_t hash = 0;
    int64_t row = kAbsent;
  };

  static void Grow(Tensor& storage, int64_t size) {
    if (size <= storage.size()) return;
    Tensor larger(storage.dtype(), {std::max(size, 2 * storage.size())});
    CopyElements(storage, 0, larger, 0, storage.size());
    storage = larger;
  }

  size_t Next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  // The slot that has the key, or else the free one where it would go.
  size_t SlotOf(std::string_view key, uint64_t hash) const {
    size_t at = hash & (slots_.size() - 1);
    while (slots_[at].row != kAbsent && (slots_[at].hash != hash || ElementAt(keys_, slots_[at].row) != key))
      at = Next(at);
    return at;
  }
  size_t SlotOf(std::string_view key) const { return SlotOf(key, Fingerprint64(key)); }

  void Place(Slot slot) {
    size_t at = slot.hash & (slots_.size() - 1);
    while (slots_[at].row != kAbsent) at = Next(at);
    slots_[at] = slot;
  }

  int64_t FindRow(const Tensor& keys, int64_t index) const override {
    return slots_[SlotOf(ElementAt(keys, index))].row;
  }

  void MakeRoom(int64_t more_keys) override {
    const int64_t count = count_ + more_keys;
    Grow(keys_, count);
    Grow(values_, MultiplyDims(count, value_size_));
    if (2 * count < std::ssize(slots_)) return;
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(std::bit_ceil<size_t>(2 * count + 1)))) {
      if (slot.row != kAbsent) Place(slot);
    }
  }

  int64_t NewRow(const Tensor& keys, int64_t index) override {
    Place({Fingerprint64(ElementAt(keys, index)), count_});
    return count_;
  }

  // The last row fills the gap, and the slots that follow are placed again, since they may have passed over this one.
  void FreeRow(int64_t row) override {
    const int64_t last = count_ - 1;
    const size_t freed = SlotOf(ElementAt(keys_, row));
    slots_[SlotOf(ElementAt(keys_, last))].row = row;
    slots_[freed] = {};
    for (size_t at = Next(freed); slots_[at].row != kAbsent; at = Next(at)) Place(std::exchange(slots_[at], {}));
    CopyElements(keys_, last, keys_, row, 1);
    CopyElements(values_, last * value_size_, values_, row * value_size_, value_size_);
  }

  void Replace(const Tensor& keys, const Tensor& values) override {
    slots_.assign(1, {});
    count_ = 0;
    PutAll(keys, values);
  }

  std::pair<Tensor, Tensor> Contents() const override {
    return {keys_.Part(0, {count_}).Clone(), values_.Part(0, Shape{count_} + layout_.value_shape).Clone()};
  }

  std::vector<Slot> slots_ = {Slot()};  // A power of 2 of them, less than half in use.
};

// Open addressing with quadratic probing. The hash and the growth are TensorFlow's, since checkpoints hold the buckets.
class DenseTable : public Table {
 public:
  DenseTable(Layout layout, DenseBuckets buckets) : Table(std::move(layout)), marks_(std::move(buckets)) {
    Require(marks_.max_load > 0 && marks_.max_load < 1, "max_load_factor is {}, but must be between 0 and 1",
            marks_.max_load);
    Require(!Matches(marks_.empty_key, 0, marks_.deleted_key, 0), "the empty key and the deleted key must differ");
    Allocate(marks_.initial_count);
  }

 private:
  int64_t buckets() const { return keys_.dim(0); }

  bool Matches(const Tensor& keys, int64_t index, const Tensor& others, int64_t other) const {
    for (int64_t k = 0; others && k < key_size_; ++k) {
      if (ElementAt(keys, index * key_size_ + k) != ElementAt(others, other * key_size_ + k)) return false;
    }
    return static_cast<bool>(others);
  }

  bool IsMark(const Tensor& keys, int64_t index) const {
    return Matches(keys, index, marks_.empty_key, 0) || Matches(keys, index, marks_.deleted_key, 0);
  }

  uint64_t HashOf(const Tensor& keys, int64_t index) const {
    uint64_t hash = 0;
    for (int64_t i = index * key_size_; i < (index + 1) * key_size_; ++i) {
      const uint64_t part = keys.dtype() == DType::kString  ? Murmur64(ElementAt(keys, i))
                            : keys.dtype() == DType::kInt32 ? keys.data<int32_t>()[i]
                                                            : keys.data<uint64_t>()[i];
      hash = key_size_ == 1 ? part : hash ^ (part + 0x9e3779b97f4a7800 + (hash << 10) + (hash >> 4));
    }
    return hash;
  }

  // The first bucket on the key's path at which `stop` holds.
  template <class Stop>
  int64_t Probe(const Tensor& keys, int64_t index, const Stop& stop) const {
    uint64_t position = HashOf(keys, index);
    for (int64_t step = 1; step <= buckets(); position += step++) {
      const auto bucket = static_cast<int64_t>(position & (buckets() - 1));
      if (stop(bucket)) return bucket;
    }
    return kAbsent;
  }

  void Allocate(int64_t count) {
    Require(count >= 4 && std::has_single_bit(static_cast<uint64_t>(count)),
            "the number of buckets is {}, but must be a power of 2 from 4 up", count);
    keys_ = Tensor(layout_.key_dtype, {count, key_size_});
    values_ = Tensor::Zeros(layout_.value_dtype, {count, value_size_});
    for (int64_t row = 0; row < count; ++row) CopyElements(marks_.empty_key, 0, keys_, row * key_size_, key_size_);
  }

  int64_t FindRow(const Tensor& keys, int64_t index) const override {
    Require(!IsMark(keys, index), "key {} is the empty key or the deleted key of table {}", index, layout_.name);
    const int64_t row = Probe(keys, index, [&](int64_t at) {
      return Matches(keys_, at, keys, index) || Matches(keys_, at, marks_.empty_key, 0);
    });
    return row == kAbsent || IsMark(keys_, row) ? kAbsent : row;
  }

  void MakeRoom(int64_t more_keys) override {
    int64_t count = buckets();
    while (static_cast<float>(count_ + more_keys) > static_cast<float>(count) * marks_.max_load)
      count = MultiplyDims(count, 2);
    if (count == buckets()) return;
    const Tensor keys = keys_;
    const Tensor values = values_;
    Allocate(count);
    for (int64_t i = 0; i < keys.dim(0); ++i) {
      if (IsMark(keys, i)) continue;
      const int64_t row = NewRow(keys, i);
      CopyElements(keys, i * key_size_, keys_, row * key_size_, key_size_);
      CopyElements(values, i * value_size_, values_, row * value_size_, value_size_);
    }
  }

  int64_t NewRow(const Tensor& keys, int64_t index) final {
    const int64_t row = Probe(keys, index, [&](int64_t at) { return IsMark(keys_, at); });
    Require(row != kAbsent, "table {} is full", layout_.name);
    return row;
  }

  void FreeRow(int64_t row) override {
    Require(static_cast<bool>(marks_.deleted_key), "table {} has no deleted key", layout_.name);
    CopyElements(marks_.deleted_key, 0, keys_, row * key_size_, key_size_);
  }

  void Replace(const Tensor& keys, const Tensor& values) override {
    const int64_t count = keys.size() / key_size_;
    Require(keys.dtype() == layout_.key_dtype && values.dtype() == layout_.value_dtype &&
                keys.size() == count * key_size_ && values.size() == count * value_size_,
            "keys {} {} and values {} {} are not the buckets of table {}", keys.dtype(), keys.shape(), values.dtype(),
            values.shape(), layout_.name);
    Allocate(count);
    CopyElements(keys, 0, keys_, 0, keys.size());
    CopyElements(values, 0, values_, 0, values.size());
    count_ = 0;
    for (int64_t row = 0; row < count; ++row) count_ += IsMark(keys_, row) ? 0 : 1;
  }

  std::pair<Tensor, Tensor> Contents() const override { return {keys_.Clone(), values_.Clone()}; }

  const DenseBuckets marks_;
};

}  // namespace

std::shared_ptr<Table> MakeHashTable(Table::Layout layout) { return std::make_shared<HashTable>(std::move(layout)); }

std::shared_ptr<Table> MakeDenseTable(Table::Layout layout, DenseBuckets buckets) {
  return std::make_shared<DenseTable>(std::move(layout), std::move(buckets));
}

}  // namespace tensorctl
