#include "lib/feeds/feeds.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>
#include <tuple>

#include "lib/base/cast.h"
#include "lib/base/elements.h"
#include "lib/base/exact_cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/text_file.h"
#include "lib/feeds/examples.h"
#include "lib/feeds/media.h"
#include "lib/feeds/quantized.h"
#include "lib/feeds/serving_request.h"
#include "lib/feeds/tokens.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

bool IsJsonLiteral(std::string_view text) {
  text = Trimmed(text);
  if (text.find_first_of("[{\"") == 0 || text == "true" || text == "false") return true;
  return text.find_first_of("-0123456789") == 0 && text.find_first_not_of("+-.0123456789eE") == std::string_view::npos;
}

bool HasNpyFile(const std::string& folder) {
  return std::ranges::any_of(ListFolder(folder), [](const std::string& name) { return name.ends_with(".npy"); });
}

// What a SOURCE is, which decides whether its value gets a batch axis.
enum class Form { kTensors, kBytes, kMedia };

Form FormOf(const std::string& source) {
  if (source.starts_with('@') && !PathExists(source)) return Form::kBytes;
  std::error_code missing;
  const bool is_media = std::filesystem::is_regular_file(source, missing) && IsMedia(MapFile(source).view);
  return is_media ? Form::kMedia : Form::kTensors;
}

TensorSource OpenBytes(const std::string& path) {
  return {"", [bytes = Tensor::Scalar(std::string(MapFile(path).view))](DType dtype) {
            Require(dtype == DType::kString || dtype == DType::kUnknown,
                    "@FILE gives a string, but the input is {}; leave out the @ for .npy or JSON", dtype);
            return bytes;
          }};
}

TensorSource OpenMedia(const std::string& path, const Preprocessing& preprocessing) {
  return {.fitted_to = [path, media = MediaSource(MapFile(path), preprocessing)](const Shape& declared) {
    TensorSource fitted = media.fitted_to(declared);
    fitted.read = [path, read = fitted.read](DType dtype) { return At(path, [&] { return read(dtype); }); };
    return fitted;
  }};
}

// It may be a mistyped path, or a value that is not spelt as JSON.
[[noreturn]] void FailNoSuchSource(const Names& names, const Endpoint& input, const std::string& source) {
  const Node* node = names.nodes().Find(input.tensor);
  const DType* dtype = node != nullptr ? node->attrs.FindAs<DType>("dtype") : nullptr;
  if (input.tensor.empty() || (dtype != nullptr && *dtype == DType::kString))
    Fail("{0}: there is no such file, and it is not JSON; text needs quotes, as in {1}='\"{0}\"'", source, input.name);
  Fail("{0}: there is no such file, and it is not JSON, as in {1}=0.5 or '{1}=[1, 2]'", source, input.name);
}

// The tensors that one SOURCE holds. `input` is null for a bare one.
std::vector<TensorSource> OpenSource(const Names& names, const Endpoint* input, const std::string& source, Form form,
                                     const Preprocessing& preprocessing) {
  if (form == Form::kBytes) return {OpenBytes(source.substr(1))};
  if (form == Form::kMedia) return {OpenMedia(source, preprocessing)};
  if (source != "-" && IsJsonLiteral(source)) {
    return At(source.substr(0, 40), [&] {
      const bool may_be_request = input == nullptr && Trimmed(source).starts_with('{');
      const std::vector<TensorSource> members =
          may_be_request ? OpenTensorBytes({source}, "--feed") : std::vector<TensorSource>();
      return IsServingRequest(members, names) ? UnwrapServingRequest(members, names)
                                              : std::vector{OpenJsonLiteral(source)};
    });
  }
  const bool holds_items = HasExtension(source, {".csv", ".tsv", ".tfrecord", ".parquet", ".gz", ".zst", ".tar"}) ||
                           (IsFolder(source) && !HasNpyFile(source));
  Require(!holds_items || !PathExists(source),
          "{0}: a feed is .npy, .npz, JSON, or a folder of .npy files; run --each {0} takes its items one by one",
          source);
  if (input != nullptr && source != "-" && !PathExists(source) && !HasTensorExtension(source))
    FailNoSuchSource(names, *input, source);
  std::vector<TensorSource> values = OpenTensors(source, input != nullptr);
  return At(source, [&] { return UnwrapServingRequest(std::move(values), names); });
}

TensorSource PickEntry(std::vector<TensorSource> entries, const std::string& source, const Endpoint& input) {
  if (entries.size() == 1) return entries[0];
  std::vector<std::string> keys;
  for (const TensorSource& entry : entries) {
    if (entry.name == input.name || ToString(TensorName::Parse(entry.name)) == input.tensor) return entry;
    keys.push_back(entry.name);
  }
  Fail("{} has no entry {}; it has {}", source, input.name, keys.empty() ? "none" : JoinNames(keys));
}

Feed EmptyFeed(const Model& model, const Endpoint& input) {
  return {.input = input, .quantization = model.QuantizationOf(input.tensor)};
}

Feed& FeedFor(const Model& model, const Endpoint& input, std::vector<Feed>& feeds) {
  const auto found = std::ranges::find(feeds, input.tensor, [](const Feed& feed) { return feed.input.tensor; });
  return found != feeds.end() ? *found : feeds.emplace_back(EmptyFeed(model, input));
}

Tensor ReadFeed(const Model& model, std::span<const Endpoint> outputs, const Endpoint& input,
                const TensorSource& source, Form form, const TensorInfo& declared) {
  if (declared.dtype == DType::kString && source.json && source.json().find('{') != std::string::npos) {
    const ExampleInput parser(model, input, outputs);
    if (const Tensor examples = parser.FromJson(source.json()))
      return examples.rank() > 0 || parser.takes_scalar() ? examples : examples.Reshaped({1});
  }
  const Tensor value = ReadForInput(form == Form::kMedia ? source.fitted_to(declared.shape) : source, declared.dtype,
                                    model.QuantizationOf(input.tensor));
  return form == Form::kTensors ? value : WithBatchAxis(value, declared.shape, true);
}

// The one input that the outputs still need. Otherwise an error that asks which one `source` is for.
Endpoint OnlyInput(const Names& names, std::span<const Endpoint> outputs, std::span<const Feed> feeds,
                   std::string_view source) {
  std::vector<Endpoint> inputs = names.NeededInputs(outputs, InputsOf(feeds));
  if (inputs.empty() && feeds.empty()) {  // An input that has a default is still the only one.
    const std::vector<bool> needed = names.NeededNodes(TensorsOf(outputs));
    for (size_t i = 0; i < needed.size(); ++i) {
      const Node& node = names.model().graph.nodes[i];
      if (needed[i] && Is(node, ops::kPlaceholderWithDefault)) inputs.push_back(names.Input(node.name));
    }
  }
  if (inputs.size() == 1) return inputs[0];
  std::vector<std::string> choices;
  choices.reserve(inputs.size());
  for (const Endpoint& input : inputs) choices.push_back(input.name);
  Fail("say which input {0:.60} is for, as in --feed NAME={0:.60}: {1}", source,
       choices.empty() ? "the outputs need no other" : "the outputs need " + JoinNames(choices));
}

// The text and its pair, by those names. A file's bytes are text here, so they are decoded.
using Texts = std::map<std::string, Tensor, std::less<>>;

void AddText(std::string_view name, const TensorSource& source, Form form, Texts& texts) {
  Require(form != Form::kMedia, "--tokenizer takes text, not an image or audio");
  Tensor text = At(name, [&] { return source.read(DType::kString); });
  if (form == Form::kBytes) text = Tensor::Scalar(std::string(AsUtf8(Bytes{text.scalar<std::string>()}).view));
  if (!texts.emplace(name, text).second) Fail(ErrorKind::kUsage, "{} is fed twice", name);
}

void FeedTokens(const Names& names, std::span<const Endpoint> outputs, Texts texts, const Preprocessing& preprocessing,
                std::vector<Feed>& feeds) {
  const Tensor text = texts[std::string(kTextInput)];
  const Tensor pair = texts.try_emplace(std::string(kPairInput), DType::kString, Shape{0}).first->second;
  if (!text) Fail(ErrorKind::kUsage, "{} needs a {}", kPairInput, kTextInput);
  const std::vector<Endpoint> inputs = names.NeededInputs(outputs, InputsOf(feeds));
  const std::vector<std::optional<TokenRole>> roles = TokenRolesOf(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<TokenRole> role = roles[i];
    if (!role) continue;
    FeedFor(names.model(), inputs[i], feeds).read = [=, role = *role](const TensorInfo& declared) {
      return TokenizedTexts(text.values<std::string>(), pair.values<std::string>(), declared.shape, preprocessing)
          .For(role, declared);
    };
  }
}

// A --shape for an input of which only `shape` is known.
std::string ExampleShape(const Shape& shape) {
  if (!shape.has_rank()) return "1x224x224x3";
  std::string text;
  for (const int64_t dim : shape.dims()) text += fmt::format("x{}", dim == kUnknownDim ? 64 : dim);
  return text.substr(1);
}

Shape ShapeToMake(const Feed& feed, const Shape& declared) {
  const Shape given = feed.shape ? MergeShapes(*feed.shape, declared, "--shape and the model's shape") : declared;
  Shape shape = given;
  if (shape.rank() > 0 && shape[0] == kUnknownDim) shape.Set(0, 1);
  if (!shape.is_known())
    Fail("its shape is {}; give it a --feed, or sizes as in --shape {}={}", given, feed.input.name,
         ExampleShape(shape));
  return shape;
}

// Floats are in [0, 1). Integers are 0 or 1, which nearly any index, id or mask may be.
Tensor SeededTensor(DType dtype, const Shape& shape, std::mt19937_64& random) {
  if (dtype == DType::kBool && shape.rank() == 0) return Tensor::Scalar(false);  // Most likely is_training.
  const bool is_float = kInexactTypes.contains(dtype);
  Tensor numbers(DType::kFloat32, shape);
  for (float& value : numbers.mutable_values<float>()) {
    value = is_float ? static_cast<float>(random() >> 40) * 0x1p-24F : static_cast<float>(random() >> 63);
  }
  return Cast(numbers, dtype);
}

}  // namespace

Shape ParseShape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (std::string_view part : SplitText(text.empty() ? "x" : text, 'x')) {
    const int64_t dim = ParseInteger(part).value_or(kUnknownDim);
    if (dim < 0 && part != "?") Fail(ErrorKind::kUsage, "\"{}\" is not a shape such as ?x224x224x3 or scalar", text);
    shape.Append(dim);
  }
  return shape;
}

std::vector<Feed> OpenFeeds(const Names& names, std::span<const Endpoint> outputs, std::span<const std::string> sources,
                            std::span<const std::string> shapes, const Preprocessing& preprocessing) {
  const auto resolve = [&](std::string_view name) { return At(names.model().path, [&] { return names.Input(name); }); };
  std::vector<Feed> feeds;
  const auto add = [&](const Endpoint& input, Form form, const TensorSource& entry) {
    Feed& feed = FeedFor(names.model(), input, feeds);
    if (feed.read) Fail(ErrorKind::kUsage, "{} is fed twice", input.name);
    feed.read = [&model = names.model(), outputs = std::vector(outputs.begin(), outputs.end()), input, entry,
                 form](const TensorInfo& declared) {
      return At("feed " + input.name, [&] { return ReadFeed(model, outputs, input, entry, form, declared); });
    };
  };
  std::vector<std::tuple<std::string_view, Form, TensorSource>> nameless;
  Texts texts;
  const auto is_text = [&](std::string_view name) {
    return preprocessing.tokenizer && (name == kTextInput || name == kPairInput);
  };
  for (const std::string& argument : sources) {
    const std::optional<size_t> named = EndOfInputName(names, argument);
    const size_t equals = named.value_or(argument.find('='));
    if (equals == std::string::npos || PathExists(argument) || (!named && argument.find_first_of("[{\"@") == 0)) {
      const Form form = FormOf(argument);
      for (TensorSource& entry : OpenSource(names, nullptr, argument, form, preprocessing)) {
        if (entry.name.empty() && preprocessing.tokenizer) entry.name = kTextInput;
        if (is_text(entry.name)) {
          AddText(entry.name, entry, form, texts);
        } else if (!entry.name.empty()) {
          add(resolve(entry.name), form, entry);
        } else {
          nameless.emplace_back(argument, form, std::move(entry));
        }
      }
      continue;
    }
    const std::string name = argument.substr(0, equals);
    const std::string source = argument.substr(equals + 1);
    if (name.empty() || source.empty()) Fail(ErrorKind::kUsage, "--feed {} is not [NAME=]SOURCE", argument);
    const Endpoint input = is_text(name) ? Endpoint{name} : resolve(name);
    const Form form = FormOf(source);
    const TensorSource entry = PickEntry(OpenSource(names, &input, source, form, preprocessing), source, input);
    is_text(name) ? AddText(name, entry, form, texts) : add(input, form, entry);
  }
  for (const auto& [argument, form, entry] : nameless) add(OnlyInput(names, outputs, feeds, argument), form, entry);
  if (!texts.empty()) FeedTokens(names, outputs, texts, preprocessing, feeds);

  for (std::string_view argument : shapes) {
    const size_t equals = argument.rfind('=');
    if (equals == std::string_view::npos) Fail(ErrorKind::kUsage, "--shape {} is not NAME=SHAPE", argument);
    Shape shape = ParseShape(argument.substr(equals + 1));
    FeedFor(names.model(), resolve(argument.substr(0, equals)), feeds).shape = std::move(shape);
  }
  return feeds;
}

bool IsOwnName(const Names& names, const std::string& name) {
  if (const Signature* signature = names.signature()) {
    if (std::ranges::count(signature->inputs, name, &Signature::Entry::key) > 0) return true;
  }
  return names.model().aliases.contains(name) || names.nodes().Find(name) != nullptr;
}

std::optional<size_t> EndOfInputName(const Names& names, std::string_view argument) {
  constexpr size_t kLongestName = 1024;
  for (size_t equals = argument.rfind('=', kLongestName); equals != std::string_view::npos && equals > 0;
       equals = argument.rfind('=', equals - 1)) {
    if (IsOwnName(names, std::string(argument.substr(0, equals)))) return equals;
  }
  return std::nullopt;
}

void AddNeededInputs(const Names& names, std::span<const Endpoint> outputs, std::vector<Feed>& feeds) {
  for (const Endpoint& input : names.NeededInputs(outputs, InputsOf(feeds)))
    feeds.push_back(EmptyFeed(names.model(), input));
}

Feed FeedForTwin(const Feed& feed, const Names& names) {
  Feed twin = feed;
  twin.input = names.Input(feed.input.name);
  twin.quantization = names.model().QuantizationOf(twin.input.tensor);
  if (!feed.read || HaveSameQuantization(feed.quantization, twin.quantization)) return twin;
  twin.read = [read = feed.read, to = twin.quantization](const TensorInfo& declared) {
    const Tensor real = read({DType::kFloat32, declared.shape});
    return ReadForInput({.read = [&](DType dtype) { return ExactCast(real, dtype); }}, declared.dtype, to);
  };
  return twin;
}

std::vector<Endpoint> InputsOf(std::span<const Feed> feeds) {
  std::vector<Endpoint> inputs;
  for (const Feed& feed : feeds) inputs.push_back(feed.input);
  return inputs;
}

std::vector<Tensor> FeedValues(std::span<const Feed> feeds, std::span<const TensorInfo> declared, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Tensor> values;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Feed& feed = feeds[i];
    values.push_back(feed.read ? feed.read(declared[i]) : At("input " + feed.input.name, [&] {
      Require(kPlainTypes.contains(declared[i].dtype), "values of dtype {} cannot be made up; give it a --feed",
              declared[i].dtype);
      const Shape shape = ShapeToMake(feed, declared[i].shape);
      if (feed.quantization == nullptr) return SeededTensor(declared[i].dtype, shape, random);
      return Quantize(SeededTensor(DType::kFloat32, shape, random), *feed.quantization, declared[i].dtype);
    }));
    Require(!feed.shape || Compatible(*feed.shape, values[i].shape()), "feed {}: its shape is {}, but --shape says {}",
            feed.input.name, values[i].shape(), feed.shape.value_or(Shape()));
  }
  return values;
}

}  // namespace tensorctl
