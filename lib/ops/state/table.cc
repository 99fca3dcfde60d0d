#include "lib/ops/state/table.h"

#include <mutex>

#include "lib/base/elements.h"
#include "lib/base/parallel.h"

namespace tensorctl {

Table::Table(Layout layout)
    : layout_(std::move(layout)),
      key_size_(layout_.key_shape.size()),
      value_size_(layout_.value_shape.size()),
      keys_(layout_.key_dtype, {0}),
      values_(layout_.value_dtype, {0}) {}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return count_;
}

void Table::RequireFilled() const {
  Require(layout_.is_mutable || is_filled_, "table {} has not been initialized: name its initializer with --init",
          layout_.name);
}

Shape Table::BatchShape(const Tensor& keys) const {
  const int rank = keys.rank() - layout_.key_shape.rank();
  Require(keys.dtype() == layout_.key_dtype && rank >= 0 && keys.shape().Slice(rank) == layout_.key_shape,
          "the keys are {} {}, but each key of table {} is {} {}", keys.dtype(), keys.shape(), layout_.name,
          layout_.key_dtype, layout_.key_shape);
  return keys.shape().Slice(0, rank);
}

Tensor Table::Find(const Tensor& keys, const Tensor& fallback) const {
  const Shape batch = BatchShape(keys);
  Tensor values(layout_.value_dtype, batch + layout_.value_shape);
  const bool is_shared = fallback.shape() == layout_.value_shape;
  Require(fallback.dtype() == values.dtype() && (is_shared || fallback.shape() == values.shape()),
          "the default value is {} {}, but each value of table {} is {} {}", fallback.dtype(), fallback.shape(),
          layout_.name, values.dtype(), layout_.value_shape);
  const std::shared_lock lock(mutex_);
  RequireFilled();
  ParallelFor(batch.size(), 60, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = FindRow(keys, i);
      const int64_t source = row != kAbsent ? row : is_shared ? 0 : i;
      CopyElements(row != kAbsent ? values_ : fallback, source * value_size_, values, i * value_size_, value_size_);
    }
  });
  return values;
}

void Table::PutAll(const Tensor& keys, const Tensor& values) {
  const Shape batch = BatchShape(keys);
  Require(values.dtype() == layout_.value_dtype && values.shape() == batch + layout_.value_shape,
          "the values are {} {}, but table {} needs {} {}", values.dtype(), values.shape(), layout_.name,
          layout_.value_dtype, batch + layout_.value_shape);
  const int64_t count = batch.size();
  MakeRoom(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = FindRow(keys, i);
    if (row == kAbsent) {
      Require(layout_.is_mutable || !is_filled_, "table {} is already initialized, with other keys", layout_.name);
      row = NewRow(keys, i);
      ++count_;
      CopyElements(keys, i * key_size_, keys_, row * key_size_, key_size_);
    } else if (!layout_.is_mutable && !Identical(values.Part(i, {}), values_.Part(row, {}))) {
      Fail("table {} is given two values for the key {}", layout_.name, ElementText(keys, i));
    }
    CopyElements(values, i * value_size_, values_, row * value_size_, value_size_);
  }
}

void Table::Insert(const Tensor& keys, const Tensor& values) {
  Require(layout_.is_mutable, "table {} cannot be changed", layout_.name);
  const std::lock_guard lock(mutex_);
  PutAll(keys, values);
}

void Table::Remove(const Tensor& keys) {
  Require(layout_.is_mutable, "table {} cannot be changed", layout_.name);
  const int64_t count = BatchShape(keys).size();
  const std::lock_guard lock(mutex_);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = FindRow(keys, i);
    if (row == kAbsent) continue;
    FreeRow(row);
    --count_;
  }
}

void Table::Import(const Tensor& keys, const Tensor& values) {
  const std::lock_guard lock(mutex_);
  layout_.is_mutable ? Replace(keys, values) : PutAll(keys, values);
  is_filled_ = true;
}

std::pair<Tensor, Tensor> Table::Export() const {
  const std::shared_lock lock(mutex_);
  RequireFilled();
  return Contents();
}

}  // namespace tensorctl
