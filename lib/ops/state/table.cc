#include "lib/ops/state/table.h"

#include <algorithm>
#include <mutex>

#include "lib/base/parallel.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

void Reserve(Tensor& storage, int64_t size) {
  if (size <= storage.size()) return;
  Tensor larger(storage.dtype(), {std::max(size, 2 * storage.size())});
  CopyElements(storage, 0, larger, 0, storage.size());
  storage = larger;
}

}  // namespace

Table::Table(std::string name, Layout layout)
    : name_(std::move(name)),
      layout_(std::move(layout)),
      key_size_(layout_.key_shape.size()),
      value_size_(layout_.value_shape.size()),
      keys_(layout_.key_dtype, {0}),
      values_(layout_.value_dtype, {0}) {
  std::string scratch;
  for (const Tensor& key : layout_.reserved_keys) reserved_.emplace_back(KeyBytes(key, 0, scratch));
  Require(reserved_.size() < 2 || reserved_[0] != reserved_[1], "the empty key and the deleted key must differ");
}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return std::ssize(rows_);
}

Shape Table::BatchShape(const Tensor& keys) const {
  const int rank = keys.rank() - layout_.key_shape.rank();
  Require(keys.dtype() == layout_.key_dtype && rank >= 0 && keys.shape().Slice(rank) == layout_.key_shape,
          "the keys are {} {}, but each key of table {} is {} {}", keys.dtype(), keys.shape(), name_, layout_.key_dtype,
          layout_.key_shape);
  return keys.shape().Slice(0, rank);
}

int64_t Table::CountPairs(const Tensor& keys, const Tensor& values) const {
  const Shape batch = BatchShape(keys);
  // A dense table's checkpoint gives scalars an axis of their own.
  const bool fits =
      reserved_.empty() ? values.shape() == batch + layout_.value_shape : values.size() == batch.size() * value_size_;
  Require(values.dtype() == layout_.value_dtype && fits, "the values are {} {}, but table {} needs {} {}",
          values.dtype(), values.shape(), name_, layout_.value_dtype, batch + layout_.value_shape);
  return batch.size();
}

std::string_view Table::KeyBytes(const Tensor& keys, int64_t index, std::string& scratch) const {
  if (keys.dtype() != DType::kString) {
    const size_t width = key_size_ * keys.element_size();
    return {reinterpret_cast<const char*>(keys.bytes()) + index * width, width};
  }
  if (key_size_ == 1) return keys.data<std::string>()[index];
  scratch.clear();
  for (const std::string& part : keys.values<std::string>().subspan(index * key_size_, key_size_)) {
    scratch += std::to_string(part.size()) + ':' + part;
  }
  return scratch;
}

std::string_view Table::OrdinaryKey(const Tensor& keys, int64_t index, std::string& scratch) const {
  const std::string_view key = KeyBytes(keys, index, scratch);
  Require(std::ranges::count(reserved_, key) == 0, "key {} is the empty key or the deleted key of table {}", index,
          name_);
  return key;
}

Tensor Table::Find(const Tensor& keys, const Tensor& fallback) const {
  const Shape batch = BatchShape(keys);
  Tensor values(layout_.value_dtype, batch + layout_.value_shape);
  const bool is_shared = fallback.shape() == layout_.value_shape;
  Require(fallback.dtype() == values.dtype() && (is_shared || fallback.shape() == values.shape()),
          "the default value is {} {}, but each value of table {} is {} {}", fallback.dtype(), fallback.shape(), name_,
          values.dtype(), layout_.value_shape);
  const std::shared_lock lock(mutex_);
  Require(layout_.is_mutable || is_filled_, "table {} has not been initialized: name its initializer with --init",
          name_);
  ParallelFor(batch.size(), 60, [&](int64_t begin, int64_t end) {
    std::string scratch;
    for (int64_t i = begin; i < end; ++i) {
      const auto found = rows_.find(OrdinaryKey(keys, i, scratch));
      const int64_t row = found != rows_.end() ? found->second : is_shared ? 0 : i;
      CopyElements(found != rows_.end() ? values_ : fallback, row * value_size_, values, i * value_size_, value_size_);
    }
  });
  return values;
}

void Table::Put(std::string_view key, const Tensor& keys, const Tensor& values, int64_t index) {
  const auto [entry, is_new] =
      rows_.try_emplace(std::string(key), free_rows_.empty() ? std::ssize(rows_) : free_rows_.back());
  const int64_t row = entry->second;
  if (is_new) {
    if (!free_rows_.empty()) free_rows_.pop_back();
    Reserve(keys_, (row + 1) * key_size_);
    Reserve(values_, (row + 1) * value_size_);
    CopyElements(keys, index * key_size_, keys_, row * key_size_, key_size_);
  } else if (!layout_.is_mutable && !Identical(values.Part(index, {}), values_.Part(row, {}))) {
    Fail("table {} is given two values for the key {}", name_,
         keys.dtype() == DType::kString ? Printable(key) : std::to_string(keys.Part(index, {}).ToInt()));
  }
  CopyElements(values, index * value_size_, values_, row * value_size_, value_size_);
}

void Table::Insert(const Tensor& keys, const Tensor& values) {
  Require(layout_.is_mutable, "table {} cannot be changed", name_);
  const int64_t count = CountPairs(keys, values);
  const std::lock_guard lock(mutex_);
  std::string scratch;
  for (int64_t i = 0; i < count; ++i) Put(OrdinaryKey(keys, i, scratch), keys, values, i);
}

void Table::Remove(const Tensor& keys) {
  Require(layout_.is_mutable, "table {} cannot be changed", name_);
  const int64_t count = BatchShape(keys).size();
  const std::lock_guard lock(mutex_);
  std::string scratch;
  for (int64_t i = 0; i < count; ++i) {
    const auto found = rows_.find(OrdinaryKey(keys, i, scratch));
    if (found == rows_.end()) continue;
    free_rows_.push_back(found->second);
    rows_.erase(found);
  }
}

void Table::Import(const Tensor& keys, const Tensor& values) {
  const int64_t count = CountPairs(keys, values);
  const std::lock_guard lock(mutex_);
  const bool is_fixed = is_filled_ && !layout_.is_mutable;
  if (!is_fixed) {
    rows_.clear();
    free_rows_.clear();
    rows_.reserve(count);
  }
  std::string scratch;
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view key = KeyBytes(keys, i, scratch);
    Require(!is_fixed || rows_.contains(key), "table {} is already initialized, with other keys", name_);
    if (std::ranges::count(reserved_, key) == 0) Put(key, keys, values, i);
  }
  is_filled_ = true;
}

std::pair<Tensor, Tensor> Table::Export() const {
  const std::shared_lock lock(mutex_);
  Require(layout_.is_mutable || is_filled_, "table {} has not been initialized: name its initializer with --init",
          name_);
  std::vector<bool> is_free(rows_.size() + free_rows_.size());
  for (const int64_t row : free_rows_) is_free[row] = true;
  const Shape batch = {std::ssize(rows_)};
  Tensor keys(layout_.key_dtype, batch + layout_.key_shape);
  Tensor values(layout_.value_dtype, batch + layout_.value_shape);
  for (int64_t row = 0, next = 0; row < std::ssize(is_free); ++row) {
    if (is_free[row]) continue;
    CopyElements(keys_, row * key_size_, keys, next * key_size_, key_size_);
    CopyElements(values_, row * value_size_, values, next++ * value_size_, value_size_);
  }
  return {keys, values};
}

}  // namespace tensorctl
