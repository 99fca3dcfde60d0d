// What became of an item.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/sources/item.h"

namespace tensorctl {

struct ItemOutcome {
  std::string id;  // The item's `id` value, or else its name.
  std::vector<Key> kept;
  // The results of the run that it was in, each with a row per item. Null if it failed.
  std::shared_ptr<const std::vector<Tensor>> batch;
  int64_t row = 0;
  std::string error;  // Empty unless it failed.

  Tensor result(size_t k) const {
    const Shape shape = (*batch)[k].shape().Slice(1);
    return (*batch)[k].Part(row * shape.size(), shape);
  }
};

// A result that every item has.
struct ResultColumn {
  std::string name;
  bool is_list = false;  // It could have several values, even where it has one.
};

// Records what is wrong with an item. Running out of memory or disk is not the item's fault.
inline void Attempt(ItemOutcome& outcome, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kUnsupported) throw;
    outcome.error = error.what();
    outcome.batch = nullptr;
  }
}

}  // namespace tensorctl
