// Runs a model on items. No item's result depends on another, and threads may share it, unless it keeps state.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/base/function_ref.h"
#include "lib/batch/items.h"
#include "lib/feeds/examples.h"
#include "lib/feeds/feeds.h"
#include "lib/feeds/quantized.h"
#include "lib/runtime/session.h"

namespace tensorctl {

struct ItemOutcome {
  std::string id;  // The item's `id` value, or else its name.
  std::vector<NamedTensor> results;
  std::string error;  // Empty unless it failed.
};

// The text that a value has as an item's id.
std::string IdOf(const TensorSource& value);

// Records what is wrong with an item. Running out of memory or disk is not the item's fault.
void Attempt(ItemOutcome& outcome, FunctionRef<void()> action);

struct ItemOptions {
  bool keeps_state = false;  // Each item finds the variables and tables as the one before has left them.
  bool dequantizes = false;
};

class ItemRunner {
 public:
  // A feed that has no value takes one from each item. `options` lists the feeds and the outputs, in order.
  ItemRunner(const Names& names, std::vector<Feed> feeds, std::vector<Endpoint> outputs, SessionOptions options,
             ItemOptions item_options = {});

  // With `join`, items of one shape go through the model as one batch. Only a lack of resources is thrown.
  std::vector<ItemOutcome> Run(std::span<const Item> items, bool join);

  // What the model would be fed for that item alone.
  std::vector<Tensor> FeedsFor(const Item& item) const;

  bool keeps_state() const { return item_options_.keeps_state; }
  // Whether a run changes a variable or a table.
  bool changes_state() const { return changes_state_; }

  // The quantized inputs to which some items have given integers and others floats.
  std::vector<std::string> InputsWithMixedNumbers() const;

  // Of the values that all items share.
  uint64_t fingerprint() const;

 private:
  struct Request {
    std::vector<Tensor> feeds;
    bool is_row = false;  // Every value of the item got a batch axis.
  };

  void NameInputs();
  Request Read(const Item& item, std::string& id) const;
  void ReadAsFeatures(std::span<const TensorSource> values, Request& request) const;
  Tensor ReadValue(const TensorSource& value, size_t feed) const;
  std::vector<Tensor> RunOnce(std::span<const Tensor> feeds);
  std::vector<Tensor> Joined(std::span<const Request> rows, int64_t size) const;
  std::vector<std::vector<Tensor>> RunRows(std::span<const Request> rows);
  bool AreAlike(std::span<const Request> requests) const;

  const Names& names_;
  const std::vector<Feed> feeds_;
  const std::vector<Endpoint> outputs_;
  SessionOptions options_;
  const ItemOptions item_options_;
  Session session_;
  bool changes_state_ = false;
  bool needs_session_per_item_ = false;
  std::vector<Tensor> shared_;  // By feed; null for those that items give.
  std::vector<size_t> per_item_;
  mutable std::vector<KindsOfNumbers> kinds_ = std::vector<KindsOfNumbers>(feeds_.size());
  std::map<size_t, ExampleInput> string_inputs_;  // By feed, of those that items give.
  // Every name of an input of the model. It gives the feed, or feeds_.size() if items cannot give that input.
  std::map<std::string, size_t, std::less<>> inputs_by_name_;
};

}  // namespace tensorctl
