// Which of an item's named values goes where. It is worked out once for each set of names, so a row costs time linear
// in its columns.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/feeds/examples.h"
#include "lib/sources/item.h"

namespace tensorctl {

// Something that each item is to give: an input, or the text for a tokenizer.
struct ItemInput {
  std::string name;
  DType dtype = DType::kUnknown;
  Shape shape;
  std::shared_ptr<const ExampleInput> examples;  // Of an input that takes strings.
  bool is_text = false;
  bool is_optional = false;
};

// A --columns argument. A name may be a range, "first..last".
struct ColumnChoice {
  std::string input;  // Empty for the only one.
  std::vector<std::string> names;
};

struct ColumnOptions {
  std::vector<ColumnChoice> choices;
  std::vector<std::string> kept;
  std::string truth;  // It is no part of a vector.
  bool is_paired = false;
  bool id_is_lower_case = false;  // As in a job that has a progress record of version 1.
};

struct Binding {
  struct Given {
    size_t input;
    std::vector<int> columns;
    bool is_vector = false;  // Each column is one of its numbers.
  };

  std::vector<Given> given;
  size_t example_input = 0;
  std::vector<FeatureColumn> features;  // Of that input.
  int id = -1;                          // -1 for a column that is not there.
  std::vector<int> kept;
  std::string error;  // Why such an item cannot be run.
  std::string hint;   // For an input that gets no value.
};

// Threads may share it.
class ColumnBinder {
 public:
  // `inputs_by_name` has every name of an input of the model, and gives inputs.size() for one that items cannot give.
  ColumnBinder(std::vector<ItemInput> inputs, std::map<std::string, size_t> inputs_by_name, ColumnOptions options);

  const std::vector<ItemInput>& inputs() const { return inputs_; }

  // For the item of one source, and the values that it has. A table's need not be given.
  std::shared_ptr<const Binding> BindingOf(const Item& item, std::span<const TensorSource> values) const;

  // Folded, as SourceOptions has them.
  std::set<std::string> InputColumns() const;

  // Of the features and kept columns that no item has had a key for. A table's are remarked on at once.
  void WarnOfAbsentKeys() const;

 private:
  class Matching;

  std::vector<ItemInput> inputs_;
  std::map<std::string, size_t> inputs_by_name_;
  ColumnOptions options_;

  mutable std::mutex mutex_;  // Guards the rest.
  mutable std::unordered_map<uint64_t, std::shared_ptr<const Binding>> bindings_;
  mutable std::set<std::string> supplied_features_;
  mutable std::set<std::string> found_kept_;
  mutable const ExampleInput* supplied_input_ = nullptr;
};

}  // namespace tensorctl
