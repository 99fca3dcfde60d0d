#include "lib/batch/item_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lib/base/dispatch.h"
#include "lib/base/exact_cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/feeds/media.h"
#include "lib/feeds/serving_request.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

// From rows that are `stride` apart to those of `to`, from row `first` on. False where ExactCast would refuse, or a
// double may have lost something.
bool NarrowNumbers(const double* numbers, int64_t stride, int64_t rows, Tensor& to, int64_t first) {
  const int64_t width = to.size() / to.dim(0);
  return Dispatch<kReals | kBools>(to.dtype(), [&]<class T>() {
    constexpr double kLargestExact = 0x1p53 - 1;
    constexpr auto kLargest = static_cast<double>(std::numeric_limits<T>::max());
    T* out = to.mutable_data<T>() + first * width;
    for (int64_t row = 0; row < rows; ++row) {
      for (const double number : std::span(numbers + row * stride, width)) {
        if constexpr (std::is_floating_point_v<T>) {
          if (std::abs(number) > kLargest && std::isfinite(number)) return false;
        } else if (number != std::trunc(number) || std::abs(number) > kLargestExact || number > kLargest ||
                   number < static_cast<double>(std::numeric_limits<T>::min())) {
          return false;
        }
        *out++ = static_cast<T>(number);
      }
    }
    return true;
  });
}

}  // namespace

ItemReader::ItemReader(const Names& names, std::vector<Feed> feeds, std::vector<TensorInfo> declared,
                       std::span<const Endpoint> outputs, Preprocessing preprocessing, const ColumnOptions& columns)
    : names_(names),
      feeds_(std::move(feeds)),
      declared_(std::move(declared)),
      preprocessing_(std::move(preprocessing)),
      kept_count_(columns.kept.size()),
      mask_feed_(MaskAmong(feeds_)),
      shared_(feeds_.size()),
      roles_(feeds_.size()),
      kinds_(feeds_.size()) {
  std::vector<Endpoint> open;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (feeds_[i].read) {
      shared_[i] = feeds_[i].read(declared_[i]);
      continue;
    }
    item_feeds_.push_back(i);
    open.push_back(feeds_[i].input);
  }
  Require(!item_feeds_.empty(), "the outputs need no input beyond --feed; name one as in --each NAME=SOURCE");
  const std::vector<std::optional<TokenRole>> roles =
      preprocessing_.tokenizer ? TokenRolesOf(open) : std::vector<std::optional<TokenRole>>(open.size());
  std::vector<ItemInput> inputs;
  for (size_t k = 0; k < open.size(); ++k) {
    const size_t feed = item_feeds_[k];
    roles_[feed] = roles[k];
    if (roles[k] == TokenRole::kIds) {
      inputs.push_back({.name = std::string(kTextInput), .dtype = DType::kString, .is_text = true});
      inputs.push_back({.name = std::string(kPairInput), .dtype = DType::kString, .is_optional = true});
    } else if (!roles[k]) {
      const bool takes_strings = declared_[feed].dtype == DType::kString;
      inputs.push_back(
          {open[k].name, declared_[feed].dtype, declared_[feed].shape,
           takes_strings ? std::make_shared<const ExampleInput>(names.model(), open[k], outputs) : nullptr});
    }
    feed_of_input_.resize(inputs.size(), feed);
  }
  std::map<std::string, size_t> by_name = NameInputs(outputs, inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) by_name[inputs[i].name] = i;
  binder_.emplace(std::move(inputs), std::move(by_name), columns);
}

std::map<std::string, size_t> ItemReader::NameInputs(std::span<const Endpoint> outputs, size_t input_count) const {
  std::map<std::string, size_t> by_tensor;
  for (size_t i = 0; i < input_count; ++i) by_tensor.emplace(feeds_[feed_of_input_[i]].input.tensor, i);
  std::set<std::string> tokenized;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (roles_[i]) tokenized.insert(feeds_[i].input.tensor);
  }
  std::map<std::string, size_t> by_name;
  const auto add = [&](const std::string& name, const std::string& tensor) {
    if (!tokenized.contains(tensor))
      by_name.emplace(name, by_tensor.contains(tensor) ? by_tensor.at(tensor) : input_count);
  };
  for (const Feed& feed : feeds_) add(feed.input.name, feed.input.tensor);
  const std::vector<bool> needed = names_.NeededNodes(TensorsOf(outputs));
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
  return by_name;
}

Tensor ItemReader::PaddingOf(size_t feed, DType dtype) const {
  if (roles_[feed] != TokenRole::kIds) return Tensor::Zeros(dtype, {});
  return ExactCast(Tensor::Scalar(preprocessing_.tokenizer->padding().id), dtype);
}

void ItemReader::WarnAtEnd() const {
  binder_->WarnOfAbsentKeys();
  for (const size_t feed : item_feeds_) {
    if (!kinds_[feed].integers || !kinds_[feed].floats) continue;
    WarnOnce(
        fmt::format("some items gave {} integers, which were taken as they are, and others floats, which were "
                    "quantized; if all are real values, write 7 as 7.0",
                    feeds_[feed].input.name));
  }
}

Tensor ItemReader::ReadValue(const TensorSource& value, size_t input) const {
  const ItemInput& target = binder_->inputs()[input];
  const size_t feed = feed_of_input_[input];
  if (roles_[feed]) return value.read(DType::kString);
  Tensor examples = target.examples && value.json ? target.examples->FromJson(value.json()) : Tensor();
  if (examples) return examples;
  const Quantization* quantization = names_.model().QuantizationOf(feeds_[feed].input.tensor);
  if (value.fitted_to) return ReadForInput(value.fitted_to(target.shape), target.dtype, quantization, &kinds_[feed]);
  return ReadForInput(value, target.dtype, quantization, &kinds_[feed]);
}

// The columns fill the axes that the input declares for one row, if they are as many.
Tensor ItemReader::ReadVector(std::span<const TensorSource> values, const Binding::Given& given) const {
  const Shape& declared = binder_->inputs()[given.input].shape;
  const int64_t count = std::ssize(given.columns);
  Tensor vector;
  for (int64_t i = 0; i < count; ++i) {
    const TensorSource& value = values[given.columns[i]];
    const Tensor number = At(value.name, [&] { return ReadValue(value, given.input); });
    Require(number.size() == 1, "{}: it is {} values, but a column of a vector is one", value.name, number.size());
    if (i == 0) vector = Tensor(number.dtype(), {count});
    CopyElements(ExactCast(number, vector.dtype()), 0, vector, i, 1);
  }
  return declared.rank() > 2 && declared.Slice(1).size() == count ? vector.Reshaped(declared.Slice(1)) : vector;
}

void ItemReader::ReadKeys(const Item& item, std::span<const TensorSource> values, const Binding& binding, bool& has_id,
                          ItemOutcome& outcome) const {
  for (size_t k = 0; k < kept_count_; ++k) {
    if (binding.kept[k] >= 0) outcome.kept[k] = KeyOf(values[binding.kept[k]]);
  }
  if (binding.id < 0) return;
  const std::string id = At("id", [&] { return KeyOf(values[binding.id]).text; });
  Require(!has_id || id == outcome.id, "its sources pair by position, but {} has the id {} here",
          item.input != nullptr ? *item.input : "another", id);
  outcome.id = id;
  has_id = true;
}

void ItemReader::FeedText(const Tensor& text, const Tensor& pair, Request& request) const {
  const size_t ids = std::ranges::find(roles_, TokenRole::kIds) - roles_.begin();
  const TokenizedTexts tokens(text.values<std::string>(),
                              pair ? pair.values<std::string>() : std::span<const std::string>(), declared_[ids].shape,
                              preprocessing_);
  for (const size_t feed : item_feeds_) {
    if (const std::optional<TokenRole> role = roles_[feed]) request.feeds[feed] = tokens.For(*role, declared_[feed]);
  }
  request.is_row = request.is_row && text.rank() == 0 && declared_[ids].shape.rank() != 1;
}

Request ItemReader::Read(const Item& item, ItemOutcome& outcome) const {
  outcome.id = item.name;
  outcome.kept.assign(kept_count_, {Key::kJson, "null"});
  const std::vector<ItemInput>& inputs = binder_->inputs();
  std::vector<Tensor> given(inputs.size());
  std::vector<TensorSource> values;
  std::shared_ptr<const Binding> binding;
  Request request{shared_, true};
  bool has_id = false;
  const auto give = [&](size_t input, const Tensor& value, bool is_example) {
    Require(!given[input], "it gives {} twice", inputs[input].name);
    const bool is_text = roles_[feed_of_input_[input]].has_value();
    given[input] = is_text ? value : WithBatchAxis(value, inputs[input].shape, is_example);
    request.is_row = request.is_row && (is_text || given[input].rank() > value.rank());
    request.feeds[feed_of_input_[input]] = given[input];
  };
  for (const Item& part : item.parts()) {
    values = part.Open();
    // A tf.Example may have a feature of such a name.
    if (!part.block->header && part.input == nullptr && (!inputs[0].examples || inputs[0].examples->features().empty()))
      values = UnwrapServingRequest(std::move(values), names_);
    binding = binder_->BindingOf(part, values);
    ReadKeys(part, values, *binding, has_id, outcome);
    Require(binding->error.empty(), "{}", binding->error);
    for (const Binding::Given& one : binding->given) {
      const TensorSource& first = values[one.columns[0]];
      const Tensor value = At(inputs[one.input].name,
                              [&] { return one.is_vector ? ReadVector(values, one) : ReadValue(first, one.input); });
      give(one.input, value, one.is_vector || first.fitted_to || part.block->LacksBatchAxis(part.row));
    }
    if (!binding->features.empty()) give(binding->example_input, ExampleFromColumns(values, binding->features), false);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given[i] && inputs[i].is_text) FeedText(given[i], given[i + 1], request);
    if (given[i] || inputs[i].is_optional) continue;
    std::vector<std::string> names(values.size());
    std::ranges::transform(values, names.begin(), &TensorSource::name);
    Fail("it has no value for {}; it has {}{}", inputs[i].name, names.empty() ? "none" : JoinNames(names),
         binding->hint);
  }
  return request;
}

// The first row is read in the usual way, and shows the shapes and dtypes that the others must have.
std::optional<Request> ItemReader::ReadPlainRows(std::span<const Item> items, int64_t size,
                                                 std::span<ItemOutcome> outcomes) const {
  const Header* header = items[0].block->header.get();
  const auto is_plain = [&](size_t feed) {
    return !roles_[feed] && (kReals | kBools).contains(declared_[feed].dtype) &&
           names_.model().QuantizationOf(feeds_[feed].input.tensor) == nullptr;
  };
  const auto is_alike = [&](const Item& item) {
    return item.block->header && item.block->header->hash == header->hash;
  };
  if (header == nullptr || !std::ranges::all_of(item_feeds_, is_plain) || !std::ranges::all_of(items, is_alike))
    return std::nullopt;
  Request request;
  ItemOutcome first;
  Attempt(first, [&] { request = Read(items[0], first); });
  if (!request.is_row) return std::nullopt;

  const std::shared_ptr<const Binding> binding = binder_->BindingOf(items[0], {});
  PlainColumns columns{.keys = binding->kept};
  if (binding->id >= 0) columns.keys.push_back(binding->id);
  std::vector<Tensor*> targets;
  for (const Binding::Given& given : binding->given) {
    Tensor& feed = *targets.emplace_back(&request.feeds[feed_of_input_[given.input]]);
    columns.row_size += feed.size();
    columns.numbers.insert(columns.numbers.end(), given.columns.begin(), given.columns.end());
    columns.widths.resize(columns.numbers.size(), given.is_vector ? 1 : feed.size());
    feed = Tensor(feed.dtype(), Shape{size} + feed.shape().Slice(1));
  }
  // A run of rows of one block at a time, whose doubles stay in the cache.
  constexpr int64_t kNumbersPerRun = 2048;
  const int64_t longest = CeilDiv(kNumbersPerRun, std::max<int64_t>(columns.row_size, 1));
  const int64_t key_count = std::ssize(columns.keys);
  std::vector<double> numbers(longest * columns.row_size);
  std::vector<Key> keys(longest * key_count);
  for (int64_t row = 0, count = 0; row < std::ssize(items); row += count) {
    const ItemBlock* block = items[row].block.get();
    for (count = 1; count < longest && row + count < std::ssize(items) && items[row + count].block.get() == block;)
      ++count;
    if (!block->ReadPlain(items.subspan(row, count), columns, numbers.data(), keys.data())) return std::nullopt;
    const double* next = numbers.data();
    for (Tensor* feed : targets) {
      if (!NarrowNumbers(next, columns.row_size, count, *feed, row)) return std::nullopt;
      next += feed->size() / size;
    }
    for (int64_t i = 0; i < count; ++i) {
      const std::span<const Key> own = std::span(keys).subspan(i * key_count, key_count);
      outcomes[row + i].id = binding->id >= 0 ? own.back().text : items[row + i].name;
      outcomes[row + i].kept.assign(own.begin(), own.begin() + static_cast<int64_t>(kept_count_));
    }
  }
  for (Tensor* feed : targets) {
    const int64_t width = feed->size() / size;
    for (int64_t row = std::ssize(items); row < size; ++row)
      CopyElements(*feed, (row - 1) * width, *feed, row * width, width);
  }
  return request;
}

}  // namespace tensorctl
