// A lookup table of any kind. Threads may share one.
#pragma once

#include <memory>
#include <shared_mutex>
#include <string>
#include <utility>

#include "lib/base/tensor.h"

namespace tensorctl {

// Checks the arguments and locks. A subclass decides which row of `keys_` and `values_` a key has.
class Table : public Object {
 public:
  struct Layout {
    std::string name;
    DType key_dtype;
    DType value_dtype;
    Shape key_shape;
    Shape value_shape;
    bool is_mutable;  // Otherwise it is filled once, before any lookup.
  };

  explicit Table(Layout layout);

  const Layout& layout() const { return layout_; }
  int64_t size() const;

  // `fallback` is one value, or one for each key.
  Tensor Find(const Tensor& keys, const Tensor& fallback) const;
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);
  // Replaces the contents. Those of an immutable table may only be given again unchanged.
  void Import(const Tensor& keys, const Tensor& values);
  std::pair<Tensor, Tensor> Export() const;

 protected:
  static constexpr int64_t kAbsent = -1;

  // `index` counts whole keys.
  virtual int64_t FindRow(const Tensor& keys, int64_t index) const = 0;
  virtual void MakeRoom(int64_t more_keys) = 0;
  virtual int64_t NewRow(const Tensor& keys, int64_t index) = 0;
  virtual void FreeRow(int64_t row) = 0;
  virtual void Replace(const Tensor& keys, const Tensor& values) = 0;
  virtual std::pair<Tensor, Tensor> Contents() const = 0;

  Shape BatchShape(const Tensor& keys) const;
  void PutAll(const Tensor& keys, const Tensor& values);

  const Layout layout_;
  const int64_t key_size_;
  const int64_t value_size_;
  int64_t count_ = 0;
  Tensor keys_;
  Tensor values_;

 private:
  void RequireFilled() const;

  mutable std::shared_mutex mutex_;
  bool is_filled_ = false;
};

// Its keys are scalars. It exports its entries in the order of their rows.
std::shared_ptr<Table> MakeHashTable(Table::Layout layout);

struct DenseBuckets {
  Tensor empty_key;
  Tensor deleted_key;  // Null for a table that nothing is removed from.
  int64_t initial_count;
  float max_load;
};
// It exports and imports all its buckets, in TensorFlow's order.
std::shared_ptr<Table> MakeDenseTable(Table::Layout layout, DenseBuckets buckets);

}  // namespace tensorctl
