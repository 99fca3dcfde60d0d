#include "lib/batch/runner.h"

#include <algorithm>

#include "lib/analysis/state_use.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/fingerprint.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/json_text.h"
#include "lib/ops/handles.h"
#include "lib/runtime/initialize.h"

namespace tensorctl {
namespace {

// Whether a node named by --init reads a feed.
bool InitializesFromFeeds(const Names& names, const SessionOptions& options) {
  const std::vector<bool> initialize = names.nodes().Ancestors(options.init);
  return std::ranges::any_of(options.inputs, [&](const std::string& input) {
    const int node = names.nodes().OwnerOf(input);
    return node >= 0 && initialize[node];
  });
}

}  // namespace

std::string IdOf(const TensorSource& value) {
  if (value.json && !value.json().starts_with('"')) return value.json();
  // A cell has no dtype, and is read as the text that it is.
  const Tensor id = value.read(value.json ? DType::kString : DType::kUnknown);
  return id.dtype() == DType::kString ? id.scalar<std::string>() : JsonTensor(id);
}

void Attempt(ItemOutcome& outcome, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kUnsupported) throw;
    outcome.error = error.what();
  }
}

ItemRunner::ItemRunner(const Names& names, std::vector<Feed> feeds, std::vector<Endpoint> outputs,
                       SessionOptions options, ItemOptions item_options)
    : names_(names),
      feeds_(std::move(feeds)),
      outputs_(std::move(outputs)),
      options_(std::move(options)),
      item_options_(item_options),
      session_(names.model(), options_),
      needs_session_per_item_(InitializesFromFeeds(names, options_)),
      shared_(feeds_.size()) {
  options_.warn = nullptr;
  Findings ignored;  // The session has reported them.
  const Flow flow = BuildModelFlow(names.model(), {options_.inputs, options_.outputs}, ignored);
  for (const auto& [name, use] : FindStateUses(flow)) {
    changes_state_ = changes_state_ || !use.writers.empty();
    // Session::RunApart would leave a trace in a table.
    needs_session_per_item_ = needs_session_per_item_ || (use.may_change() && !IsVariable(*use.holder));
  }
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (feeds_[i].read) {
      shared_[i] = feeds_[i].read(session_.inputs()[i]);
      continue;
    }
    per_item_.push_back(i);
    if (session_.inputs()[i].dtype == DType::kString)
      string_inputs_.try_emplace(i, names.model(), feeds_[i].input, outputs_);
  }
  Require(!per_item_.empty(), "the outputs need no input beyond --feed; name one as in --each NAME=SOURCE");
  NameInputs();
}

void ItemRunner::NameInputs() {
  const auto add = [&](const std::string& name, const std::string& tensor) {
    const auto found = std::ranges::find(per_item_, tensor, [&](size_t i) { return feeds_[i].input.tensor; });
    inputs_by_name_.emplace(name, found != per_item_.end() ? *found : feeds_.size());
  };
  for (const Feed& feed : feeds_) add(feed.input.name, feed.input.tensor);
  const std::vector<bool> needed = names_.NeededNodes(options_.outputs);
  const auto add_if_needed = [&](const std::string& name, const std::string& tensor) {
    if (const int node = names_.nodes().IndexOf(tensor); node >= 0 && needed[node]) add(name, tensor);
  };
  if (const Signature* signature = names_.signature()) {
    for (const Signature::Entry& entry : signature->inputs) add_if_needed(entry.key, entry.tensor);
  }
  for (const auto& [alias, tensor] : names_.model().aliases) {
    const Node* node = names_.nodes().Find(tensor);
    if (node != nullptr && IsPlaceholder(*node)) add_if_needed(alias, tensor);
  }
  for (const Node& node : names_.model().graph.nodes) {
    if (!Is(node, OpRole::kPlaceholder, ops::kPlaceholderWithDefault)) continue;
    for (const std::string& name : {node.name, node.name + ":0"}) add_if_needed(name, node.name + ":0");
  }
}

uint64_t ItemRunner::fingerprint() const {
  uint64_t hash = 0;
  for (const Tensor& value : shared_) hash = JoinFingerprints(hash, value ? TensorFingerprint(value) : 0);
  return hash;
}

Tensor ItemRunner::ReadValue(const TensorSource& value, size_t feed) const {
  const DType dtype = session_.inputs()[feed].dtype;
  Tensor examples = dtype == DType::kString && value.json ? string_inputs_.at(feed).FromJson(value.json()) : Tensor();
  if (examples) return examples;
  return ReadForInput(value, dtype, names_.model().QuantizationOf(feeds_[feed].input.tensor), &kinds_[feed]);
}

std::vector<std::string> ItemRunner::InputsWithMixedNumbers() const {
  std::vector<std::string> inputs;
  for (const size_t feed : per_item_) {
    if (kinds_[feed].integers && kinds_[feed].floats) inputs.push_back(feeds_[feed].input.name);
  }
  return inputs;
}

// A row that does not name the only input may be the features of the tf.Example that this input takes.
void ItemRunner::ReadAsFeatures(std::span<const TensorSource> values, Request& request) const {
  const size_t feed = per_item_[0];
  if (per_item_.size() > 1 || request.feeds[feed] || !string_inputs_.contains(feed)) return;
  const Tensor example = string_inputs_.at(feed).FromColumns(values);
  if (!example) return;
  request.feeds[feed] = WithBatchAxis(example, session_.inputs()[feed].shape, false);
  request.is_row = request.feeds[feed].rank() > 0;
}

ItemRunner::Request ItemRunner::Read(const Item& item, std::string& id) const {
  const std::vector<TensorSource> values = item.open();
  if (const auto given = std::ranges::find(values, "id", &TensorSource::name); given != values.end())
    id = At("id", [&] { return IdOf(*given); });
  Request request{shared_, true};
  for (const TensorSource& value : values) {
    Require(!value.name.empty() || per_item_.size() == 1,
            "it is one value, but there are {} inputs: use --each NAME=SOURCE for each", per_item_.size());
    const auto named = inputs_by_name_.find(value.name);
    if (!value.name.empty() && named == inputs_by_name_.end()) continue;
    const size_t i = value.name.empty() ? per_item_[0] : named->second;
    Require(i < feeds_.size(),
            "it gives {0}, which has a default or a --feed; to take it from the items, use --each {0}=SOURCE",
            value.name);
    Require(!request.feeds[i], "it gives {} twice", feeds_[i].input.name);
    const Tensor tensor = At(feeds_[i].input.name, [&] { return ReadValue(value, i); });
    const Shape& declared = session_.inputs()[i].shape;
    if (item.may_be_image) RequireImageFits(tensor, declared);
    request.feeds[i] = WithBatchAxis(tensor, declared, item.lacks_batch_axis);
    request.is_row = request.is_row && request.feeds[i].rank() > tensor.rank();
  }
  ReadAsFeatures(values, request);
  for (const size_t i : per_item_) {
    if (request.feeds[i]) continue;
    std::vector<std::string> given(values.size());
    std::ranges::transform(values, given.begin(), &TensorSource::name);
    Fail("it has no value for {}; it has {}", feeds_[i].input.name, given.empty() ? "none" : JoinNames(given));
  }
  return request;
}

std::vector<Tensor> ItemRunner::RunOnce(std::span<const Tensor> feeds) {
  std::vector<Tensor> results = item_options_.keeps_state ? session_.Run(feeds)
                                : needs_session_per_item_ ? Session(names_.model(), options_).Run(feeds)
                                                          : session_.RunApart(feeds);
  for (size_t i = 0; item_options_.dequantizes && i < results.size(); ++i)
    results[i] = RealValues(names_.model(), outputs_[i].tensor, results[i]);
  return results;
}

// A batch size that the model fixes is reached by repeating the last row.
std::vector<Tensor> ItemRunner::Joined(std::span<const Request> rows, int64_t size) const {
  std::vector<Tensor> feeds = rows[0].feeds;
  for (size_t k = 0; k < per_item_.size() && size > 1; ++k) {
    Tensor& batch = feeds[per_item_[k]];
    const int64_t width = batch.size();
    batch = Tensor(batch.dtype(), Shape{size} + batch.shape().Slice(1));
    for (int64_t i = 0; i < size; ++i)
      CopyElements(rows[std::min(i, std::ssize(rows) - 1)].feeds[per_item_[k]], 0, batch, i * width, width);
  }
  return feeds;
}

std::vector<Tensor> ItemRunner::FeedsFor(const Item& item) const {
  std::string id;
  const Request request = Read(item, id);
  std::vector<Tensor> feeds =
      request.is_row ? Joined({&request, 1}, session_.inputs()[per_item_[0]].shape[0]) : request.feeds;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Shape& declared = session_.inputs()[i].shape;
    Require(Compatible(feeds[i].shape(), declared), "{} takes {}, but it gives {}", feeds_[i].input.name, declared,
            feeds[i].shape());
  }
  return feeds;
}

std::vector<std::vector<Tensor>> ItemRunner::RunRows(std::span<const Request> rows) {
  const int64_t fixed = session_.inputs()[per_item_[0]].shape[0];
  const int64_t size = fixed > 0 ? fixed : std::ssize(rows);
  std::vector<std::vector<Tensor>> results(rows.size());
  for (int64_t first = 0; first < std::ssize(rows); first += size) {
    const int64_t count = std::min(size, std::ssize(rows) - first);
    for (const Tensor& output : RunOnce(Joined(rows.subspan(first, count), size))) {
      const bool has_rows = output.rank() > 0 && output.dim(0) == size;
      Require(has_rows || count == 1, "a result of shape {} does not have a row for each of {} items", output.shape(),
              size);
      const Shape shape = output.shape().Slice(has_rows ? 1 : 0);
      for (int64_t i = 0; i < count; ++i) results[first + i].push_back(output.Part(i * shape.size(), shape));
    }
  }
  return results;
}

bool ItemRunner::AreAlike(std::span<const Request> requests) const {
  return std::ranges::all_of(requests, [&](const Request& request) {
    return request.is_row && std::ranges::all_of(per_item_, [&](size_t i) {
             return request.feeds[i].shape() == requests[0].feeds[i].shape() &&
                    request.feeds[i].dtype() == requests[0].feeds[i].dtype();
           });
  });
}

std::vector<ItemOutcome> ItemRunner::Run(std::span<const Item> items, bool join) {
  std::vector<ItemOutcome> outcomes(items.size());
  std::vector<Request> requests;
  std::vector<ItemOutcome*> owners;
  for (size_t i = 0; i < items.size(); ++i) {
    outcomes[i].id = items[i].name;
    Attempt(outcomes[i], [&] {
      requests.push_back(Read(items[i], outcomes[i].id));
      owners.push_back(&outcomes[i]);
    });
  }
  // If the batch fails, running its items one by one finds out whose fault it is.
  std::vector<std::vector<Tensor>> joined;
  if (ItemOutcome batch; join && requests.size() > 1 && AreAlike(requests))
    Attempt(batch, [&] { joined = RunRows(requests); });
  for (size_t i = 0; i < requests.size(); ++i) {
    Attempt(*owners[i], [&] {
      const std::vector<Tensor> tensors = !joined.empty()      ? joined[i]
                                          : requests[i].is_row ? RunRows({&requests[i], 1})[0]
                                                               : RunOnce(requests[i].feeds);
      for (size_t k = 0; k < tensors.size(); ++k) owners[i]->results.push_back({outputs_[k].name, tensors[k]});
    });
  }
  return outcomes;
}

}  // namespace tensorctl
