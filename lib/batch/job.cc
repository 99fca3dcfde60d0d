#include "lib/batch/job.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <mutex>

#include "lib/base/parallel.h"
#include "lib/base/thread_pool.h"
#include "lib/base/workers.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

// Neighbouring items that pass through the pipeline together.
struct Chunk {
  std::vector<Item> items;
  double share = 0;
  std::vector<std::string> lines;
  std::vector<ItemOutcome> outcomes;  // Without the results that are in `lines`.
};

void CountItem(const Item& item, Position& position) {
  ++position.items;
  position.item_hash = JoinFingerprints(position.item_hash, JoinFingerprints(Fingerprint64(item.name), item.content));
}

class Pipeline {
 public:
  Pipeline(ItemSource& source, ItemRunner& runner, const JobOptions& options)
      : source_(source),
        runner_(runner),
        options_(options),
        form_(ResultFormOf(options.output)),
        journal_(options.output, options.shard, options.hash, options.resume) {}

  JobSummary Run() {
    const Position start = journal_.position();
    SkipFinished(start);
    if (form_ == ResultForm::kCsv && !journal_.has_text()) journal_.Commit(CsvHeader(options_.result_names), start);
    options_.on_progress(start, source_.progress());
    const SharedThreads shared;
    tasks_.Run([this] { TakeChunk(); });
    tasks_.Wait();
    if (source_error_ && !stopped_) std::rethrow_exception(source_error_);
    if (!stopped_) journal_.Finish();
    return {start, journal_.position(), stopped_};
  }

 private:
  static constexpr int kChunksPerThread = 4;
  // A chunk is sized to take this long, which makes its two writes and the hand-overs negligible.
  static constexpr double kSecondsPerChunk = 0.002;
  static constexpr int64_t kLargestChunk = 256;

  // Chunks are listed one at a time, computed side by side, and written in order.
  void TakeChunk() {
    std::shared_ptr<Chunk> chunk = List();
    if (chunk->items.empty()) return;
    std::unique_lock lock(mutex_);
    const int64_t number = chunks_listed_++;
    is_listing_ = false;
    ListIfThereIsRoom();
    lock.unlock();
    Compute(*chunk);
    lock.lock();
    computed_[number] = std::move(chunk);
    // The next one is missing while another thread is writing it.
    while (const auto next = computed_.extract(chunks_written_)) {
      lock.unlock();
      Write(*next.mapped());
      lock.lock();
      ++chunks_written_;
      ListIfThereIsRoom();
    }
  }

  void ListIfThereIsRoom() {
    const int64_t room = runner_.keeps_state() ? 1 : int64_t{kChunksPerThread} * ThreadCount();
    if (is_listing_ || chunks_listed_ - chunks_written_ >= room) return;
    is_listing_ = true;
    tasks_.Run([this] { TakeChunk(); });
  }

  std::optional<Item> NextOfShard() {
    for (;;) {
      std::optional<Item> item = source_.Next();
      if (!item || listed_++ % options_.shard.count == options_.shard.index) return item;
    }
  }

  void SkipFinished(const Position& finished) {
    Position position;
    for (std::optional<Item> item; position.items < finished.items && (item = NextOfShard());)
      CountItem(*item, position);
    Require(position.item_hash == finished.item_hash,
            "the first {} items are not those that {} has results for; use another --output", finished.items,
            options_.output);
  }

  // If the source itself breaks, what it gave until then is still run and written.
  std::shared_ptr<Chunk> List() {
    auto chunk = std::make_shared<Chunk>();
    const int64_t size = options_.batch_size > 0 ? options_.batch_size : chunk_size_.load();
    try {
      while (!stopped_ && !exhausted_ && std::ssize(chunk->items) < size &&
             (chunk->items.empty() || !source_.may_block())) {
        std::optional<Item> item = NextOfShard();
        exhausted_ = !item;
        if (item) chunk->items.push_back(std::move(*item));
      }
    } catch (const Error&) {
      source_error_ = std::current_exception();
      exhausted_ = true;
    }
    chunk->share = source_.progress();
    return chunk;
  }

  std::string Store(const Item& item, ItemOutcome& outcome) const {
    if (options_.measure) return "";
    if (outcome.error.empty() && options_.top.count > 0) outcome.results = options_.top.Of(outcome.results[0].tensor);
    if (form_ == ResultForm::kJsonLines) return JsonLine(outcome);
    if (form_ == ResultForm::kCsv) return CsvLine(outcome, options_.result_names.size());
    if (outcome.error.empty()) WriteResultFile(options_.output, item.name, outcome.results);
    return "";
  }

  std::vector<ItemOutcome> RunItems(std::span<const Item> items, bool join) {
    std::vector<ItemOutcome> outcomes = runner_.Run(items, join);
    if (options_.twin == nullptr) return outcomes;
    const std::vector<ItemOutcome> others = options_.twin->Run(items, join);
    for (size_t i = 0; i < items.size(); ++i) {
      if (outcomes[i].error.empty() && !others[i].error.empty())
        outcomes[i].error = "in the second model: " + others[i].error;
      outcomes[i].results.insert(outcomes[i].results.end(), others[i].results.begin(), others[i].results.end());
    }
    return outcomes;
  }

  void Compute(Chunk& chunk) {
    const auto started = std::chrono::steady_clock::now();
    const bool join = options_.batch_size > 0;
    const size_t step = join ? chunk.items.size() : 1;
    for (size_t first = 0; first < chunk.items.size() && !stopped_; first += step) {
      for (ItemOutcome& outcome : RunItems(std::span(chunk.items).subspan(first, step), join)) {
        const Item& item = chunk.items[chunk.lines.size()];
        std::string line;
        Attempt(outcome, [&] { line = Store(item, outcome); });
        chunk.lines.push_back(line.empty() && !outcome.error.empty() ? Store(item, outcome) : std::move(line));
        if (!options_.measure) outcome.results.clear();
        chunk.outcomes.push_back(std::move(outcome));
      }
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
    chunk_size_ = static_cast<int64_t>(
        std::clamp<double>(kSecondsPerChunk / taken.count() * chunk.items.size(), 1, kLargestChunk));
  }

  void Write(Chunk& chunk) {
    if (stopped_) return;
    Position position = journal_.position();
    std::string text;
    for (size_t i = 0; i < chunk.items.size(); ++i) {
      ItemOutcome& outcome = chunk.outcomes[i];
      if (options_.measure && outcome.error.empty())
        Attempt(outcome, [&] { options_.measure(chunk.items[i], outcome, position.items); });
      if (!outcome.error.empty()) {
        options_.on_failure(chunk.items[i], outcome.error);
        stopped_ = options_.fail_fast;
        if (stopped_) break;
        ++position.failed;
      }
      CountItem(chunk.items[i], position);
      text += chunk.lines[i];
    }
    journal_.Commit(text, position);
    options_.on_progress(position, chunk.share);
  }

  ItemSource& source_;
  ItemRunner& runner_;
  const JobOptions& options_;
  const ResultForm form_;
  Journal journal_;
  int64_t listed_ = 0;
  bool exhausted_ = false;
  std::exception_ptr source_error_;
  std::atomic<bool> stopped_ = false;
  std::atomic<int64_t> chunk_size_ = 1;
  TaskGroup tasks_;

  std::mutex mutex_;        // Guards the rest.
  bool is_listing_ = true;  // It stays so once the source has ended.
  int64_t chunks_listed_ = 0;
  int64_t chunks_written_ = 0;
  std::map<int64_t, std::shared_ptr<Chunk>> computed_;  // By number, until they are written.
};

}  // namespace

JobSummary RunJob(ItemSource& source, ItemRunner& runner, const JobOptions& options) {
  return Pipeline(source, runner, options).Run();
}

}  // namespace tensorctl
