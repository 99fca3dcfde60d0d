// A lookup table of any kind. Threads may share one.
#pragma once

#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

class Table : public Object {
 public:
  struct Layout {
    DType key_dtype;
    DType value_dtype;
    Shape key_shape;
    Shape value_shape;
    bool is_mutable;  // Otherwise it is filled once, before any lookup.
    // A dense table's marks for empty and deleted buckets, which appear in its checkpoints but are no keys.
    std::vector<Tensor> reserved_keys;
  };

  Table(std::string name, Layout layout);

  const Layout& layout() const { return layout_; }
  int64_t size() const;

  // `fallback` is one value, or one for each key.
  Tensor Find(const Tensor& keys, const Tensor& fallback) const;
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);
  // Replaces the contents. Those of an immutable table may only be given again unchanged.
  void Import(const Tensor& keys, const Tensor& values);
  // Keys and values, oldest first.
  std::pair<Tensor, Tensor> Export() const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Shape BatchShape(const Tensor& keys) const;
  int64_t CountPairs(const Tensor& keys, const Tensor& values) const;
  std::string_view KeyBytes(const Tensor& keys, int64_t index, std::string& scratch) const;
  std::string_view OrdinaryKey(const Tensor& keys, int64_t index, std::string& scratch) const;
  void Put(std::string_view key, const Tensor& keys, const Tensor& values, int64_t index);

  const std::string name_;
  const Layout layout_;
  const int64_t key_size_;
  const int64_t value_size_;
  std::vector<std::string> reserved_;
  mutable std::shared_mutex mutex_;
  bool is_filled_ = false;
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> rows_;  // From a key's bytes to its row.
  std::vector<int64_t> free_rows_;
  Tensor keys_;  // Flat, with room to grow.
  Tensor values_;
};

}  // namespace tensorctl
