#include "lib/batch/runner.h"

#include <algorithm>
#include <map>
#include <utility>

#include "lib/analysis/state_use.h"
#include "lib/base/warnings.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/tensor_hash.h"
#include "lib/runtime/initialize.h"

namespace tensorctl {
namespace {

// Rows that are joined unasked always run as this many, so that no bit of a result depends on how many there were.
constexpr int64_t kUnaskedRows = 256;
// Sequences are sorted by length within this many batches.
constexpr int64_t kBatchesPerSort = 16;

// Whether a node named by --init reads a feed.
bool InitializesFromFeeds(const Names& names, const SessionOptions& options) {
  const std::vector<bool> initialize = names.nodes().Ancestors(options.init);
  return std::ranges::any_of(options.inputs, [&](const std::string& input) {
    const int node = names.nodes().OwnerOf(input);
    return node >= 0 && initialize[node];
  });
}

// One row of a batch, with no more than that length on its second axis.
Tensor RowUpTo(const Tensor& rows, int64_t row, int64_t length) {
  Shape shape = Shape{1} + rows.shape().Slice(1);
  const int64_t first = row * shape.size();
  if (length >= 0) shape.Set(1, length);
  return rows.Part(first, shape);
}

}  // namespace

ItemRunner::ItemRunner(const Names& names, std::vector<Feed> feeds, std::vector<Endpoint> outputs,
                       SessionOptions options, ItemOptions item_options)
    : names_(names),
      outputs_(std::move(outputs)),
      options_(std::move(options)),
      item_options_(std::move(item_options)),
      session_(names.model(), options_),
      reader_(names, std::move(feeds), session_.inputs(), outputs_, item_options_.preprocessing, item_options_.columns),
      needs_session_per_item_(InitializesFromFeeds(names, options_)) {
  options_.warn = nullptr;
  Findings ignored;  // The session has reported them.
  flow_ = BuildModelFlow(names.model(), {options_.inputs, options_.outputs}, ignored);
  for (const auto& [name, use] : FindStateUses(flow_)) {
    changes_state_ = changes_state_ || !use.writers.empty();
    // Session::RunApart would leave a trace in a table.
    needs_session_per_item_ = needs_session_per_item_ || (use.may_change() && !IsVariable(*use.holder));
  }
  DescribeResults();
  if (item_options_.pads) has_length_ = OutputsWithLength(flow_, reader_.shared());
  if (item_options_.pads && !has_length_)
    WarnOnce(
        "--pad does not apply, since the padding could not be cut from the results; only equal lengths are joined");
}

void ItemRunner::DescribeResults() {
  probe_ = ProbeRun(flow_, reader_.shared());
  const Readout& readout = item_options_.readout;
  const int64_t rows = RowsPerRun(1, false);
  std::vector<std::string> names;
  std::vector<bool> are_lists;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    Shape shape = probe_.outputs[k];
    const bool has_rows = shape.rank() <= 0 || Compatible(shape[0], rows) || shape[0] == 1;
    has_rows_in_every_result_ = has_rows_in_every_result_ && has_rows;
    if (has_rows && shape.rank() > 0) shape.Erase(0);
    if (readout.pooling != Readout::kNone && shape.rank() > 1) shape.Erase(-2);
    if (readout.top_count > 0 && shape.rank() > 0) shape.Erase(-1);
    names.push_back(outputs_[k].name);
    are_lists.push_back(std::ranges::any_of(shape.dims(), [](int64_t dim) { return dim > 1; }));
  }
  keeps_axes_ = are_lists[0];
  names = readout.Names(names);
  are_lists.resize(names.size(), keeps_axes_);
  for (size_t k = 0; k < names.size(); ++k) results_.push_back({names[k], are_lists[k]});
}

SourceOptions ItemRunner::source_options() const {
  const ColumnOptions& columns = item_options_.columns;
  SourceOptions options{.preprocessing = item_options_.preprocessing, .inputs = reader_.binder().InputColumns()};
  for (const std::string& name : columns.kept) options.keys.insert(FoldedName(name));
  if (!columns.truth.empty()) options.keys.insert(FoldedName(columns.truth));
  options.reads_all_columns =
      std::ranges::any_of(options.inputs, [](const std::string& name) { return name.find("..") != std::string::npos; });
  return options;
}

void ItemRunner::WarnOfResets(bool can_keep_state) const {
  if (item_options_.keeps_state) {
    if (!changes_state_ && !needs_session_per_item_ && !probe_.draws_random_numbers)
      WarnOnce("--keep-state does not apply, since a run changes no state");
  } else if (changes_state_) {
    WarnOnce(fmt::format("a run changes the model's state, which is reset for each item{}",
                         can_keep_state ? "; --keep-state carries it on" : ""));
  } else if (probe_.draws_random_numbers) {
    WarnOnce(fmt::format("the model draws random numbers, which are reset so that each item gets the same ones{}",
                         can_keep_state ? "; --keep-state draws new ones" : ""));
  }
}

uint64_t ItemRunner::fingerprint() const {
  uint64_t hash = 0;
  for (const Tensor& value : reader_.shared()) hash = JoinFingerprints(hash, value ? TensorFingerprint(value) : 0);
  return hash;
}

std::vector<NamedTensor> ItemRunner::NamedResults(const ItemOutcome& outcome) const {
  std::vector<NamedTensor> named(results_.size());
  for (size_t k = 0; k < named.size(); ++k) named[k] = {results_[k].name, outcome.result(k)};
  return named;
}

bool ItemRunner::JoinsUnasked(const Item& item) const {
  if (item_options_.batch_size > 0 || item_options_.keeps_state || needs_session_per_item_ || !item.block->header)
    return false;
  std::call_once(rows_apart_once_, [&] { keeps_rows_apart_ = KeepsSmallRowsApart(flow_, reader_.shared()); });
  return keeps_rows_apart_;
}

int64_t ItemRunner::GroupSize(const Item& first) const {
  if (JoinsUnasked(first)) return kUnaskedRows;
  return std::max<int64_t>(item_options_.batch_size, 1) * (item_options_.pads ? kBatchesPerSort : 1);
}

// A batch size that the model fixes is reached by repeating the last row.
int64_t ItemRunner::RowsPerRun(int64_t count, bool is_unasked) const {
  const Shape& declared = session_.inputs()[reader_.item_feeds()[0]].shape;
  return declared.rank() > 0 && declared[0] > 0 ? declared[0] : is_unasked ? kUnaskedRows : count;
}

std::vector<Tensor> ItemRunner::RunOnce(std::span<const Tensor> feeds) {
  std::vector<Tensor> results = item_options_.keeps_state ? session_.Run(feeds)
                                : needs_session_per_item_ ? Session(names_.model(), options_).Run(feeds)
                                                          : session_.RunApart(feeds);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = results[i].Aligned();
    if (item_options_.dequantizes) results[i] = RealValues(names_.model(), outputs_[i].tensor, results[i]);
  }
  return results;
}

// Each result gets a row per item. One that has none is wholly the item's, if there is only one.
std::vector<Tensor> ItemRunner::RunRows(std::span<const Tensor> feeds, int64_t count) {
  const int64_t size = feeds[reader_.item_feeds()[0]].dim(0);
  std::vector<Tensor> results = RunOnce(feeds);
  for (size_t k = 0; k < results.size(); ++k) {
    const Shape& probed = probe_.outputs[k];
    const bool may_have_rows = probed.rank() <= 0 || probed[0] == 1 || Compatible(probed[0], RowsPerRun(1, false));
    if (may_have_rows && results[k].rank() > 0 && results[k].dim(0) == size) continue;
    Require(count == 1, "a result of shape {} does not have a row for each of {} items", results[k].shape(), size);
    results[k] = results[k].Reshaped(Shape{1} + results[k].shape());
  }
  return results;
}

std::shared_ptr<const std::vector<Tensor>> ItemRunner::ReadOut(std::vector<Tensor> rows,
                                                               std::span<const Tensor> feeds) const {
  if (item_options_.readout.is_active()) {
    const std::optional<size_t> mask = reader_.mask_feed();
    rows = item_options_.readout.Apply(rows[0], mask ? feeds[*mask] : Tensor(), keeps_axes_);
  }
  return std::make_shared<const std::vector<Tensor>>(std::move(rows));
}

// Rows that are shorter along their second axis are padded at its end.
std::vector<Tensor> ItemRunner::Joined(std::span<const Job> jobs, int64_t size) const {
  std::vector<Tensor> feeds = jobs[0].request.feeds;
  for (size_t k = 0; k < reader_.item_feeds().size() && size > 1; ++k) {
    const size_t feed = reader_.item_feeds()[k];
    const auto row_of = [&](const Job& job) -> const Tensor& { return job.request.feeds[feed]; };
    const Tensor& longest =
        row_of(*std::ranges::max_element(jobs, {}, [&](const Job& job) { return row_of(job).size(); }));
    const int64_t width = longest.size();
    feeds[feed] = Tensor(longest.dtype(), Shape{size} + longest.shape().Slice(1));
    for (int64_t i = 0; i < size; ++i) {
      const Tensor& row = row_of(jobs[std::min(i, std::ssize(jobs) - 1)]);
      CopyElements(row, 0, feeds[feed], i * width, row.size());
      if (row.size() < width)
        FillElements(reader_.PaddingOf(feed, row.dtype()), 0, feeds[feed], i * width + row.size(), width - row.size());
    }
  }
  return feeds;
}

std::vector<Tensor> ItemRunner::FeedsFor(const Item& item) const {
  ItemOutcome outcome;
  const Job job{reader_.Read(item, outcome), &outcome};
  std::vector<Tensor> feeds = job.request.is_row ? Joined({&job, 1}, RowsPerRun(1, false)) : job.request.feeds;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Shape& declared = session_.inputs()[i].shape;
    Require(Compatible(feeds[i].shape(), declared), "{} takes {}, but it gives {}", reader_.NameOf(i), declared,
            feeds[i].shape());
  }
  return feeds;
}

void ItemRunner::RunJoined(std::span<const Job> jobs, bool is_unasked) {
  const std::vector<Tensor> feeds = Joined(jobs, RowsPerRun(std::ssize(jobs), is_unasked));
  const std::vector<Tensor> rows = RunRows(feeds, std::ssize(jobs));
  const auto padded = std::ranges::find_if(reader_.item_feeds(), [&](size_t feed) {
    return std::ranges::any_of(jobs, [&](const Job& job) {
      return job.request.feeds[feed].size() * feeds[feed].dim(0) != feeds[feed].size();
    });
  });
  if (padded == reader_.item_feeds().end()) {
    const std::shared_ptr<const std::vector<Tensor>> batch = ReadOut(rows, feeds);
    for (int64_t i = 0; i < std::ssize(jobs); ++i) {
      jobs[i].outcome->batch = batch;
      jobs[i].outcome->row = i;
    }
    return;
  }
  if (!reader_.mask_feed()) WarnOnce("--pad adds zeros, and no input is a mask, so the results may depend on them");
  for (int64_t i = 0; i < std::ssize(jobs); ++i) {
    std::vector<Tensor> own(rows.size());
    for (size_t k = 0; has_length_ && k < rows.size(); ++k)
      own[k] = RowUpTo(rows[k], i, (*has_length_)[k] ? jobs[i].request.feeds[*padded].dim(1) : -1);
    jobs[i].outcome->batch = ReadOut(std::move(own), jobs[i].request.feeds);
    jobs[i].outcome->row = 0;
  }
}

void ItemRunner::RunAlone(const Job& job, bool is_unasked) {
  Attempt(*job.outcome, [&] {
    if (job.request.is_row) return RunJoined({&job, 1}, is_unasked);
    std::vector<Tensor> results = RunOnce(job.request.feeds);
    for (Tensor& result : results) result = result.Reshaped(Shape{1} + result.shape());
    job.outcome->batch = ReadOut(std::move(results), job.request.feeds);
    job.outcome->row = 0;
  });
}

bool ItemRunner::RunPlainRows(std::span<const Item> items, std::span<ItemOutcome> outcomes) {
  const int64_t size = RowsPerRun(std::ssize(items), JoinsUnasked(items[0]));
  if (size == 1 || size < std::ssize(items) || item_options_.pads || !has_rows_in_every_result_) return false;
  const std::optional<Request> request = reader_.ReadPlainRows(items, size, outcomes);
  if (!request) return false;
  ItemOutcome whole;
  Attempt(whole, [&] { whole.batch = ReadOut(RunRows(request->feeds, std::ssize(items)), request->feeds); });
  for (int64_t i = 0; whole.batch && i < std::ssize(items); ++i) {
    outcomes[i].batch = whole.batch;
    outcomes[i].row = i;
  }
  return whole.batch != nullptr;
}

// What must be equal for rows to be joined. That is all but their length, if they are padded and have one length.
std::vector<int64_t> ItemRunner::KindOf(const Request& request) const {
  std::vector<int64_t> kind;
  std::vector<size_t> lengths;  // Their places in it.
  for (const size_t feed : reader_.item_feeds()) {
    const Shape& shape = request.feeds[feed].shape();
    const Shape& declared = session_.inputs()[feed].shape;
    kind.insert(kind.end(), {static_cast<int64_t>(request.feeds[feed].dtype()), shape.rank()});
    if (has_length_ && shape.rank() > 1 && declared.rank() > 1 && declared[1] == kUnknownDim)
      lengths.push_back(kind.size() + 1);
    kind.insert(kind.end(), shape.dims().begin(), shape.dims().end());
  }
  if (std::ranges::all_of(lengths, [&](size_t place) { return kind[place] == kind[lengths[0]]; })) {
    for (const size_t place : lengths) kind[place] = kUnknownDim;
  }
  return kind;
}

void ItemRunner::RunGroup(std::span<const Item> items, std::span<ItemOutcome> outcomes) {
  if (RunPlainRows(items, outcomes)) return;
  const bool is_unasked = JoinsUnasked(items[0]);
  std::map<std::vector<int64_t>, std::vector<Job>> by_kind;
  for (size_t i = 0; i < items.size(); ++i) {
    Job job{.outcome = &outcomes[i]};
    Attempt(outcomes[i], [&] { job.request = reader_.Read(items[i], outcomes[i]); });
    if (!outcomes[i].error.empty()) continue;
    if (items.size() > 1 && job.request.is_row && has_rows_in_every_result_) {
      by_kind[KindOf(job.request)].push_back(std::move(job));
    } else {
      if (items.size() > 1 && !job.request.is_row && !is_unasked)
        WarnOnce("--batch-size does not apply to items that have a batch axis of their own, or whose input has none");
      RunAlone(job, is_unasked);
    }
  }
  if (items.size() > 1 && !has_rows_in_every_result_)
    WarnOnce("--batch-size does not apply, since a result does not have a row for each item");
  if (by_kind.size() > 1 && !is_unasked && !item_options_.pads)
    WarnOnce(
        "the items' lengths or shapes differ, so --batch-size joins only equal ones; --pad pads sequences and groups "
        "them by length");
  const int64_t most =
      is_unasked ? kUnaskedRows : std::min(item_options_.batch_size, RowsPerRun(item_options_.batch_size, false));
  for (auto& [kind, jobs] : by_kind) {
    std::ranges::stable_sort(jobs, std::greater(),
                             [&](const Job& job) { return job.request.feeds[reader_.item_feeds()[0]].size(); });
    for (int64_t first = 0; first < std::ssize(jobs); first += most) {
      const std::span<const Job> batch = std::span(jobs).subspan(first, std::min(most, std::ssize(jobs) - first));
      ItemOutcome whole;
      Attempt(whole, [&] { RunJoined(batch, is_unasked); });
      // Running its items one by one finds out whose fault it is.
      for (size_t i = 0; !whole.error.empty() && i < batch.size(); ++i) RunAlone(batch[i], is_unasked);
    }
  }
}

void ItemRunner::Run(std::span<const Item> items, std::span<ItemOutcome> outcomes) {
  for (size_t first = 0, count = 0; first < items.size(); first += count) {
    count = std::min<size_t>(GroupSize(items[first]), items.size() - first);
    RunGroup(items.subspan(first, count), outcomes.subspan(first, count));
  }
}

}  // namespace tensorctl
