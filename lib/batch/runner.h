// Runs a model on items. No item's result depends on another, and threads may share it, unless it keeps state.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "lib/batch/batch_axes.h"
#include "lib/batch/item_reader.h"
#include "lib/batch/readout.h"
#include "lib/runtime/session.h"
#include "lib/sources/rows.h"

namespace tensorctl {

struct ItemOptions {
  Preprocessing preprocessing;
  ColumnOptions columns;
  Readout readout;
  int64_t batch_size = 0;    // With 0, items are joined only where the model's ops show that it changes nothing.
  bool pads = false;         // Sequences of a batch get one length.
  bool keeps_state = false;  // Each item finds the variables and tables as the one before has left them.
  bool dequantizes = false;
};

class ItemRunner {
 public:
  // A feed that has no value takes one from each item. `options` lists the feeds and the outputs, in order.
  ItemRunner(const Names& names, std::vector<Feed> feeds, std::vector<Endpoint> outputs, SessionOptions options,
             ItemOptions item_options = {});

  // How many items from that one on are to be run together. The results depend on nothing but such groups.
  int64_t GroupSize(const Item& first) const;
  // Only a lack of resources, and a flag that no item can meet, are thrown.
  void Run(std::span<const Item> items, std::span<ItemOutcome> outcomes);

  // What the model would be fed for that item alone.
  std::vector<Tensor> FeedsFor(const Item& item) const;

  const std::vector<ResultColumn>& results() const { return results_; }
  std::vector<NamedTensor> NamedResults(const ItemOutcome& outcome) const;
  // What the sources need to know of the model and the flags.
  SourceOptions source_options() const;

  bool keeps_state() const { return item_options_.keeps_state; }
  // Of a run's changes to variables and tables, or its random numbers, unless they are kept.
  void WarnOfResets(bool can_keep_state) const;
  void WarnAtEnd() const { reader_.WarnAtEnd(); }

  // Of the values that all items share.
  uint64_t fingerprint() const;

 private:
  struct Job {
    Request request;
    ItemOutcome* outcome;
  };

  void DescribeResults();
  bool JoinsUnasked(const Item& item) const;
  int64_t RowsPerRun(int64_t count, bool is_unasked) const;
  std::vector<Tensor> RunOnce(std::span<const Tensor> feeds);
  std::vector<Tensor> RunRows(std::span<const Tensor> feeds, int64_t count);
  std::shared_ptr<const std::vector<Tensor>> ReadOut(std::vector<Tensor> rows, std::span<const Tensor> feeds) const;
  bool RunPlainRows(std::span<const Item> items, std::span<ItemOutcome> outcomes);
  void RunJoined(std::span<const Job> jobs, bool is_unasked);
  void RunAlone(const Job& job, bool is_unasked);
  std::vector<Tensor> Joined(std::span<const Job> jobs, int64_t size) const;
  std::vector<int64_t> KindOf(const Request& request) const;
  void RunGroup(std::span<const Item> items, std::span<ItemOutcome> outcomes);

  const Names& names_;
  const std::vector<Endpoint> outputs_;
  SessionOptions options_;
  const ItemOptions item_options_;
  Session session_;
  ItemReader reader_;
  Flow flow_;
  ProbedRun probe_;
  std::optional<std::vector<bool>> has_length_;  // By output, if sequences are padded.
  std::vector<ResultColumn> results_;
  bool keeps_axes_ = false;
  bool has_rows_in_every_result_ = true;  // As far as the probe shows.
  bool changes_state_ = false;
  bool needs_session_per_item_ = false;
  mutable std::once_flag rows_apart_once_;
  mutable bool keeps_rows_apart_ = false;
};

}  // namespace tensorctl
