#include "lib/batch/job.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <iterator>
#include <map>
#include <mutex>

#include "lib/base/file_stamp.h"
#include "lib/base/parallel.h"
#include "lib/base/thread_pool.h"
#include "lib/base/workers.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

// Neighbouring items that pass through the pipeline together.
struct Chunk {
  std::vector<Item> items;
  int64_t group_size = 1;
  double share = 0;
  bool precedes_wait = false;  // The next item may be long in coming.
  std::vector<ItemOutcome> outcomes;
  std::vector<ItemOutcome> twin_outcomes;
  std::vector<uint64_t> meanings;
  std::string text;
  std::vector<size_t> ends;  // Of each item's part of it.
};

void CountItem(const Item& item, uint64_t meaning, Position& position) {
  ++position.items;
  position.item_hash = JoinFingerprints(position.item_hash, JoinFingerprints(Fingerprint64(item.name), item.content));
  position.meaning_hash = JoinFingerprints(position.meaning_hash, meaning);
}

class Pipeline {
 public:
  Pipeline(ItemSource& source, ItemRunner& runner, const JobOptions& options)
      : source_(source),
        runner_(runner),
        options_(options),
        journal_(options.output, options.shard, options.hash, options.resume, options.writer) {}

  JobSummary Run() {
    const Position start = journal_.position();
    SkipFinished(start);
    if (options_.writer != nullptr && !journal_.has_text()) journal_.Commit(options_.writer->Header(), start);
    options_.on_progress(start, source_.progress());
    const SharedThreads shared;
    tasks_.Run([this] { TakeChunk(); });
    tasks_.Wait();
    if (source_error_ || stopped_) journal_.CountOnDisk();
    if (source_error_ && !stopped_) std::rethrow_exception(source_error_);
    if (!stopped_) journal_.Finish();
    return {start, journal_.position(), stopped_};
  }

 private:
  static constexpr int kChunksPerThread = 4;
  // A chunk is sized to take this long, which makes its write and the hand-overs negligible.
  static constexpr double kSecondsPerChunk = 0.002;
  static constexpr int64_t kLargestChunk = 1024;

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
      *next.mapped() = {};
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

  uint64_t MeaningOf(const Item& item) const { return journal_.checks_meaning() ? item.block->Meaning(item.row) : 0; }

  void SkipFinished(const Position& finished) {
    Position position;
    for (std::optional<Item> item; position.items < finished.items && (item = NextOfShard());)
      CountItem(*item, MeaningOf(*item), position);
    Require(position.item_hash == finished.item_hash,
            "the first {} items are not those that {} has results for; use another --output", finished.items,
            options_.output);
    Require(!journal_.checks_meaning() || position.meaning_hash == finished.meaning_hash,
            "the header or the files of the first {} items have changed since {} got their results; run without "
            "--resume, or use another --output",
            finished.items, options_.output);
  }

  // Whole groups. If the source itself breaks, what it gave until then is still run and written.
  std::shared_ptr<Chunk> List() {
    auto chunk = std::make_shared<Chunk>();
    int64_t size = 1;
    try {
      while (!stopped_ && !exhausted_ && std::ssize(chunk->items) < size &&
             (chunk->items.empty() || !source_.may_block())) {
        std::optional<Item> item = NextOfShard();
        exhausted_ = !item;
        if (!item) break;
        if (chunk->items.empty()) {
          chunk->group_size = runner_.GroupSize(*item);
          size = CeilDiv(chunk_size_, chunk->group_size) * chunk->group_size;
          chunk->items.reserve(std::min(size, kLargestChunk));
        }
        chunk->items.push_back(std::move(*item));
      }
      chunk->share = source_.progress();
      chunk->precedes_wait = journal_.has_record() && source_.is_idle();
    } catch (const Error&) {
      source_error_ = std::current_exception();
      exhausted_ = true;
    }
    return chunk;
  }

  void Store(Chunk& chunk, size_t i) const {
    ItemOutcome& outcome = chunk.outcomes[i];
    const auto append = [&] {
      options_.writer->Append(chunk.items[i], outcome, i > 0 ? &chunk.outcomes[i - 1] : nullptr, chunk.text);
    };
    const size_t start = chunk.text.size();
    if (outcome.error.empty()) Attempt(outcome, append);
    if (!outcome.error.empty()) {
      chunk.text.resize(start);
      append();
    }
    chunk.ends[i] = chunk.text.size();
  }

  void Compute(Chunk& chunk) {
    const auto started = std::chrono::steady_clock::now();
    const size_t count = chunk.items.size();
    chunk.outcomes.resize(count);
    chunk.twin_outcomes.resize(options_.twin != nullptr ? count : 0);
    chunk.meanings.resize(count);
    chunk.ends.resize(count);
    for (size_t first = 0; first < count && !stopped_; first += chunk.group_size) {
      const size_t size = std::min<size_t>(chunk.group_size, count - first);
      const std::span<const Item> items = std::span(chunk.items).subspan(first, size);
      runner_.Run(items, std::span(chunk.outcomes).subspan(first, size));
      if (options_.twin != nullptr) options_.twin->Run(items, std::span(chunk.twin_outcomes).subspan(first, size));
      for (size_t i = first; i < first + size; ++i) {
        chunk.meanings[i] = MeaningOf(chunk.items[i]);
        if (options_.writer != nullptr) Store(chunk, i);
      }
      if (options_.writer == nullptr || options_.writer->has_spool()) continue;
      for (size_t i = first; i < first + size; ++i) chunk.outcomes[i].batch = nullptr;
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
    const double fitting = kSecondsPerChunk / taken.count() * static_cast<double>(count);
    // It grows by steps, since items that fail at once say nothing of the others.
    chunk_size_ = static_cast<int64_t>(std::clamp<double>(fitting, 1, std::min<double>(4.0 * count, kLargestChunk)));
  }

  void Measure(Chunk& chunk, size_t i, int64_t position) const {
    ItemOutcome& outcome = chunk.outcomes[i];
    Attempt(outcome, [&] {
      std::vector<NamedTensor> results = runner_.NamedResults(outcome);
      if (options_.twin != nullptr) {
        Require(chunk.twin_outcomes[i].error.empty(), "in the second model: {}", chunk.twin_outcomes[i].error);
        std::ranges::move(options_.twin->NamedResults(chunk.twin_outcomes[i]), std::back_inserter(results));
      }
      options_.measure(chunk.items[i], outcome.id, results, position);
    });
  }

  void Write(Chunk& chunk) {
    if (stopped_) return;
    RequireMappedFilesUnchanged();
    Position position = journal_.position();
    size_t end = 0;
    for (size_t i = 0; i < chunk.items.size(); ++i) {
      const ItemOutcome& outcome = chunk.outcomes[i];
      if (options_.measure && outcome.error.empty()) Measure(chunk, i, position.items);
      if (options_.writer != nullptr) options_.writer->Check(outcome);
      if (!outcome.error.empty()) {
        options_.on_failure(chunk.items[i], outcome.error);
        stopped_ = options_.fail_fast;
        if (stopped_) break;
        ++position.failed;
      }
      CountItem(chunk.items[i], chunk.meanings[i], position);
      end = chunk.ends[i];
    }
    journal_.Commit(std::string_view(chunk.text).substr(0, end), position);
    if (chunk.precedes_wait) journal_.CountOnDisk();
    options_.on_progress(position, chunk.share);
  }

  ItemSource& source_;
  ItemRunner& runner_;
  const JobOptions& options_;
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
