// From an item to the feeds of a run. Threads may share it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/batch/columns.h"
#include "lib/batch/outcome.h"
#include "lib/feeds/feeds.h"
#include "lib/feeds/quantized.h"
#include "lib/feeds/tokens.h"

namespace tensorctl {

struct Request {
  std::vector<Tensor> feeds;
  bool is_row = false;  // Every value of the item got a batch axis.
};

class ItemReader {
 public:
  // A feed that has no value takes one from each item. `declared` is by feed.
  ItemReader(const Names& names, std::vector<Feed> feeds, std::vector<TensorInfo> declared,
             std::span<const Endpoint> outputs, Preprocessing preprocessing, const ColumnOptions& columns);

  // Gives the outcome its id and keys, as far as it gets.
  Request Read(const Item& item, ItemOutcome& outcome) const;

  // The same for neighbouring rows of plain numbers in a table, as one batch of `size` rows. The last row fills it up.
  // Nothing if they are anything else, or one is faulty.
  std::optional<Request> ReadPlainRows(std::span<const Item> items, int64_t size,
                                       std::span<ItemOutcome> outcomes) const;

  const std::vector<size_t>& item_feeds() const { return item_feeds_; }
  const std::vector<Tensor>& shared() const { return shared_; }  // By feed; null for those that items give.
  std::optional<size_t> mask_feed() const { return mask_feed_; }
  const std::string& NameOf(size_t feed) const { return feeds_[feed].input.name; }
  Tensor PaddingOf(size_t feed, DType dtype) const;  // A scalar.
  const ColumnBinder& binder() const { return *binder_; }

  // Of what the items together have shown.
  void WarnAtEnd() const;

 private:
  std::map<std::string, size_t> NameInputs(std::span<const Endpoint> outputs, size_t input_count) const;
  Tensor ReadValue(const TensorSource& value, size_t input) const;
  Tensor ReadVector(std::span<const TensorSource> values, const Binding::Given& given) const;
  void ReadKeys(const Item& item, std::span<const TensorSource> values, const Binding& binding, bool& has_id,
                ItemOutcome& outcome) const;
  void FeedText(const Tensor& text, const Tensor& pair, Request& request) const;

  const Names& names_;
  const std::vector<Feed> feeds_;
  const std::vector<TensorInfo> declared_;
  const Preprocessing preprocessing_;
  const size_t kept_count_;
  const std::optional<size_t> mask_feed_;
  std::vector<Tensor> shared_;
  std::vector<size_t> item_feeds_;
  std::vector<std::optional<TokenRole>> roles_;  // By feed, of those that the tokenizer gives.
  std::vector<size_t> feed_of_input_;            // By the binder's input. Both texts have the feed of the ids.
  std::optional<ColumnBinder> binder_;
  mutable std::vector<KindsOfNumbers> kinds_;
};

}  // namespace tensorctl
