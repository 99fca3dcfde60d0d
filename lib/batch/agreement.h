// How far two models' results are apart, over many items.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/compare.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {

class Agreement {
 public:
  explicit Agreement(Tolerance tolerance) : tolerance_(tolerance) {}

  // The classes are those of the first result.
  void Add(const std::string& id, std::span<const NamedTensor> a, std::span<const NamedTensor> b);

  int64_t items() const { return items_; }
  int64_t differing() const { return differing_; }
  // The share of the items that get the same classes. Nothing if the results are not a classifier's.
  std::optional<double> share() const;

  std::string Text() const;
  std::string Json(int64_t failed) const;

 private:
  struct OutputGap {
    std::string name;
    double absolute = 0;
    double relative = 0;
    double sum = 0;  // Of each item's largest absolute error.
    std::string worst_item;
  };

  struct ItemGap {
    std::string id;
    double error = 0;                                    // Infinite where shapes or strings differ.
    std::optional<std::pair<int64_t, int64_t>> classes;  // If it has one each, and they differ.
  };

  Tolerance tolerance_;
  int64_t items_ = 0;
  int64_t differing_ = 0;
  int64_t same_classes_ = 0;
  bool has_classes_ = true;
  std::vector<OutputGap> outputs_;
  std::vector<ItemGap> worst_;  // The largest error first.
};

}  // namespace tensorctl
