#include "lib/formats/keras/layer_call.h"

#include <algorithm>
#include <cmath>

#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/formats/keras/layer_def.h"
#include "lib/ops/handles.h"

namespace tensorctl::keras {
namespace {

// What any layer may have for the sake of training, or to describe its input.
bool IsIrrelevant(std::string_view key) {
  constexpr std::string_view kKeys[] = {"name",         "trainable",     "dtype",
                                        "batch_shape",  "input_dtype",   "input_dim",
                                        "input_length", "input_shape",   "training",
                                        "seed",         "init",          "autocast",
                                        "function",     "dim_ordering",  "dropout",
                                        "dropout_W",    "dropout_U",     "momentum",
                                        "lora_rank",    "lora_alpha",    "recurrent_dropout",
                                        "custom_name",  "cache_enabled", "enable_caching_device"};
  constexpr std::string_view kEndings[] = {"_initializer", "_regularizer", "_constraint", "_init"};
  return std::ranges::count(kKeys, key) > 0 ||
         std::ranges::any_of(kEndings, [&](std::string_view ending) { return key.ends_with(ending); });
}

const StoredLayer& StoredFor(const Lowering& lowering, const LayerSpec& layer) {
  static const StoredLayer kNothing;
  if (lowering.stored == nullptr) return kNothing;
  const auto found = lowering.stored->find(&layer);
  return found != lowering.stored->end() ? found->second : kNothing;
}

std::string ShortText(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

Tensor LiteralTensor(const Json& value, DType dtype) {
  const bool is_non_finite = value == "NaN" || value == "Infinity" || value == "-Infinity";
  if (dtype == DType::kString || !is_non_finite) {
    Tensor plain = TensorFromJson(value, DType::kUnknown);
    if (plain.dtype() == DType::kString || (dtype == DType::kUnknown && plain.dtype() == DType::kBool)) return plain;
    if (dtype == DType::kUnknown) dtype = plain.dtype() == DType::kInt64 ? DType::kInt32 : DType::kFloat32;
    if (!kPlainTypes.contains(dtype)) Fail("{} cannot be used as {}", ShortText(value), dtype);
    return Cast(plain, dtype);
  }
  return Cast(Tensor::Scalar(NumberOf(value)), (kFloats | kHalves).contains(dtype) ? dtype : DType::kFloat32);
}

}  // namespace

bool HasTensors(const Json& value) {
  return value.is_structured() && (value.contains("@tensor") || std::ranges::any_of(value, HasTensors));
}

double NumberOf(const Json& value) {
  if (value.contains("@array")) return NumberOf(value["@array"]);
  if (value == "NaN") return NAN;
  if (value == "Infinity" || value == "-Infinity") return value == "Infinity" ? INFINITY : -INFINITY;
  if (HasTensors(value)) FailUnsupported("a tensor is not supported where it takes a number");
  if (!value.is_number()) Fail("{} is not a number", ShortText(value));
  return value.get<double>();
}

int64_t IntegerOf(const Json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  const double number = NumberOf(value);
  Require(std::abs(number) < 1e18 && number == std::trunc(number), "{} is not an integer", ShortText(value));
  return static_cast<int64_t>(number);
}

Shape ShapeFromJson(const Json& dims) {
  if (dims.is_null()) return Shape::Unknown();
  if (!dims.is_array() || dims.size() > kMaxRank) Fail("{} is not a shape", ShortText(dims));
  Shape shape;
  for (const Json& dim : dims) shape.Append(dim.is_null() ? kUnknownDim : std::max(IntegerOf(dim), kUnknownDim));
  return shape;
}

Arguments Arguments::Of(const KerasTensors& inputs) {
  Arguments arguments;
  arguments.Add("inputs", inputs);
  arguments.positional.push_back(std::move(arguments.keywords["inputs"]));
  arguments.keywords.clear();
  return arguments;
}

void Arguments::Add(std::string_view keyword, const KerasTensors& values) {
  for (const KerasTensor& value : values) {
    keywords[keyword].push_back({{"@tensor", tensors.size()}});
    tensors.push_back(value);
  }
}

LayerCall::LayerCall(Lowering& lowering, const LayerSpec& layer, const LayerDef& row, Arguments arguments)
    : lowering_(lowering),
      layer_(layer),
      row_(row),
      stored_(StoredFor(lowering, layer)),
      tensors_(std::move(arguments.tensors)),
      is_training_(arguments.is_training) {
  if (stored_.is_lost) FailUnsupported("its weights cannot be told from those of a custom layer in the same model");
  if (MemberOf(layer.config, "lora_rank").is_number() && stored_.weights.size() > 2)
    FailUnsupported("its LoRA weights are not merged, as they are in a .keras file");
  Bind(arguments);
  if (row.is_function()) return;
  ReadPolicy();
  AttachMasks();
  if ((row.traits & kRawInputs) != 0) return;
  for (KerasTensor& tensor : tensors_) {
    if ((kFloats | kHalves).contains(tensor.dtype())) tensor = {CastTo(tensor, dtype_), tensor.mask};
  }
}

void LayerCall::Bind(Arguments& arguments) {
  const std::vector<std::string_view> parameters = SplitText(row_.parameters, ' ');
  if (arguments.positional.size() > parameters.size())
    FailUnsupported("it is called with {} arguments by position", arguments.positional.size());
  arguments_ = std::move(arguments.keywords);
  if (layer_.kind == LayerKind::kOperation) arguments_.insert(layer_.config.begin(), layer_.config.end());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::vector<std::string_view> names = SplitText(parameters[i], '|');
    for (const std::string_view other : std::span(names).subspan(1)) {
      if (!MemberOf(arguments_, other).is_null()) arguments_[names[0]] = Json(arguments_[other]);
      arguments_.erase(other);
    }
    if (i < arguments.positional.size()) arguments_[names[0]] = std::move(arguments.positional[i]);
  }
}

void LayerCall::ReadPolicy() {
  const Json& policy = MemberOf(layer_.config, "dtype");
  const Json& name = policy.is_object() ? MemberOf(MemberOf(policy, "config"), "name") : policy;
  std::string text = name.is_string() ? name.get<std::string>() : "";
  if (text.find("_from_") != std::string::npos || (policy.is_object() && text.empty()))
    FailUnsupported("the dtype policy {} is not supported", ShortText(name.is_null() ? policy : name));
  if (text.starts_with("mixed_")) text.erase(0, text.find('_') + 1);
  const DType dtype = ParseDType(text).value_or(DType::kUnknown);
  if (dtype == DType::kFloat64) dtype_ = dtype;
  if (kHalves.contains(dtype)) narrow_dtype_ = dtype;
}

// A mask that is passed takes the place of the one that the input has.
void LayerCall::AttachMasks() {
  const Json& masks = Option("mask");
  has_explicit_mask_ = HasTensors(masks);
  if (!has_explicit_mask_) return;
  std::vector<size_t> inputs;
  CollectTensors(MemberOf(arguments_, "inputs"), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Json& mask = masks.is_array() ? (i < masks.size() ? masks[i] : MemberOf(masks, "")) : masks;
    if (!mask.is_null() && (masks.is_array() || i == 0)) tensors_[inputs[i]].mask = CastTo(Operand(mask), DType::kBool);
  }
}

const Json& LayerCall::Option(std::string_view key) {
  asked_.emplace(key);
  // A function's config is that of the layer around it, which has a dtype of its own.
  return MemberOf(row_.is_function() || arguments_.contains(key) ? arguments_ : layer_.config, key);
}

const Json& LayerCall::Required(std::string_view key) {
  if (!Has(key)) RefuseMissing(key);
  return Option(key);
}

void LayerCall::RefuseMissing(std::string_view key) const {
  FailUnsupported("it has no {}, so it is not Keras's own {}, but a custom class", key, layer_.type);
}

const LayerSpec& LayerCall::Wrapped(std::string_view key) const {
  if (layer_.children.size() != 1) RefuseMissing(key);
  return layer_.children[0];
}

bool LayerCall::Bool(std::string_view key, bool otherwise) {
  const Json& value = Option(key);
  return value.is_null() ? otherwise : value.is_boolean() ? value.get<bool>() : NumberOf(value) != 0;
}

int64_t LayerCall::Int(std::string_view key) {
  const Ints values = IntList(key);
  if (values.size() != 1) RefuseOption(key);
  return values[0];
}

int64_t LayerCall::Size(std::string_view key) {
  const int64_t size = Int(key);
  Require(0 < size && size <= INT32_MAX, "its {} is {}", key, size);
  return size;
}

double LayerCall::Number(std::string_view key, double otherwise) {
  return Has(key) ? NumberOf(Option(key)) : otherwise;
}

std::string LayerCall::String(std::string_view key, std::string_view otherwise) {
  if (!Has(key)) return std::string(otherwise);
  if (!Option(key).is_string()) RefuseOption(key);
  return Option(key).get<std::string>();
}

Ints LayerCall::IntList(std::string_view key) {
  const Json& stated = Required(key);
  const Json& value = stated.contains("@array") ? stated["@array"] : stated;
  if (!value.is_array()) return {IntegerOf(value)};
  Ints values(value.size());
  std::ranges::transform(value, values.begin(), IntegerOf);
  return values;
}

Ints LayerCall::Sizes(std::string_view key, int count) {
  Ints sizes = Has(key) ? IntList(key) : Ints{1};
  if (sizes.size() == 1) sizes = Ints(count, sizes[0]);
  const auto is_size = [](int64_t size) { return 0 < size && size <= INT32_MAX; };
  Require(std::ssize(sizes) == count && std::ranges::all_of(sizes, is_size), "its {} is {}, but must be {}", key,
          ListText(sizes), Counted(count, "positive number"));
  return sizes;
}

DType LayerCall::DTypeOption(std::string_view key, DType otherwise) {
  if (!Has(key)) return otherwise;
  const Json& value = Option(key);
  const Json& inner = MemberOf(value, "config");
  const Json& name = inner.is_object() ? MemberOf(inner, "name") : inner.is_string() ? inner : value;
  if (name == "int") return DType::kInt32;
  const std::optional<DType> dtype = name.is_string() ? ParseDType(name.get<std::string>()) : std::nullopt;
  if (!dtype) RefuseOption(key);
  return *dtype;
}

bool LayerCall::IsChannelsFirst() { return Choice("data_format", {"channels_last", "channels_first"}) == 1; }

int LayerCall::Choice(std::string_view key, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, LowerCase(String(key, *choices.begin())));
  if (found == choices.end()) RefuseOption(key);
  return static_cast<int>(found - choices.begin());
}

void LayerCall::Ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) asked_.emplace(key);
}

void LayerCall::RefuseOption(std::string_view key) {
  FailUnsupported("the option {}={} is not supported", key,
                  HasTensors(Option(key)) ? "TENSOR" : ShortText(Option(key)));
}

void LayerCall::CollectTensors(const Json& value, std::vector<size_t>& positions) const {
  if (value.contains("@tensor")) {
    positions.push_back(value["@tensor"].get<size_t>());
    Require(positions.back() < tensors_.size(), "its inbound_nodes are malformed");
  } else if (value.is_structured()) {
    for (const Json& element : value) CollectTensors(element, positions);
  }
}

KerasTensors LayerCall::TensorsIn(std::string_view key) {
  const Json& value = Option(key);
  KerasTensors found;
  if (value.is_null()) return found;
  // A constant may stand beside the tensors.
  const bool is_list = (value.is_array() || (value.is_object() && !value.contains("@tensor"))) && HasTensors(value);
  for (const Json& element : is_list ? value : Json::array({value})) {
    std::vector<size_t> positions;
    CollectTensors(element, positions);
    for (const size_t position : positions) found.push_back(tensors_[position]);
    if (positions.empty() && !element.is_null()) found.emplace_back(Operand(element));
  }
  return found;
}

KerasTensor LayerCall::TensorIn(std::string_view key) {
  const KerasTensors found = TensorsIn(key);
  Require(found.size() <= 1, "it takes one tensor as its {}, but is given {}", key, found.size());
  return found.empty() ? KerasTensor() : found[0];
}

KerasTensors LayerCall::Inputs() {
  KerasTensors inputs = TensorsIn("inputs");
  Require(!inputs.empty(), "it is given no input");
  return inputs;
}

KerasTensor LayerCall::Input() {
  KerasTensor input = TensorIn("inputs");
  Require(!!input, "it is given no input");
  return input;
}

KerasTensor LayerCall::FloatInput() {
  const KerasTensor input = Input();
  return {CastTo(input, dtype_), input.mask};
}

Expr LayerCall::Operand(const Json& value, DType dtype) {
  if (value.contains("@array")) {
    const DType own = ParseDType(value.at("dtype").get<std::string>()).value_or(DType::kUnknown);
    return Constant(LiteralTensor(value["@array"], dtype != DType::kUnknown ? dtype : own));
  }
  if (!HasTensors(value)) return Constant(LiteralTensor(value, dtype));
  std::vector<size_t> positions;
  CollectTensors(value, positions);
  if (value.contains("@tensor")) return tensors_[positions[0]];
  if (dtype == DType::kUnknown) dtype = tensors_[positions[0]].dtype();
  Exprs elements;
  for (const Json& element : value) elements.push_back(CastTo(Operand(element, dtype), dtype));
  return Apply("Pack", elements);
}

Expr LayerCall::Constant(const Tensor& value, std::string_view name) {
  return {builder(), builder().AddConstant(name, value)};
}

Tensor LayerCall::PeekWeight() const {
  return kinds_.size() < stored_.weights.size() ? stored_.weights[kinds_.size()] : Tensor();
}

Tensor LayerCall::TakeStoredValue() {
  Tensor value = PeekWeight();
  if (value) kinds_.push_back(false);
  return value ? value.Aligned() : value;
}

Expr LayerCall::MakeWeight(std::string_view name, const Shape& shape) {
  if (lowering_.stored == nullptr) {
    const Expr variable(builder(), builder().Add(name, ops::kVarHandleOp, {}, {{"dtype", dtype_}, {"shape", shape}}));
    if (variable.body == 0) lowering_.model.variables.push_back({variable.name, variable.name, {variable.name}});
    return Apply("ReadVariableOp", {variable}, {{"dtype", dtype_}});
  }
  const Tensor value = PeekWeight();
  Require(!!value, "its {} is not in the file, which has {} for it", name,
          Counted(std::ssize(stored_.weights), "weight"));
  Require(Compatible(value.shape(), shape) && kPlainTypes.contains(value.dtype()),
          "its {} is {} {} in the file, but its config and input need {}", name, value.dtype(), value.shape(), shape);
  Expr weight = Constant(value.dtype() == dtype_ ? value : Cast(value.Aligned(), dtype_), name);
  if (weight.body == 0) lowering_.model.weights.push_back(weight.name);
  return weight;
}

Expr LayerCall::Weight(std::string_view name, const Shape& shape, Training training) {
  Exprs& made = lowering_.weights[stored_.first != nullptr ? stored_.first : &layer_];
  made.resize(std::max(made.size(), kinds_.size() + 1));
  Expr& weight = made[kinds_.size()];
  if (!weight || weight.body != 0) weight = MakeWeight(name, shape);
  kinds_.push_back(training == kTrainable);
  return weight;
}

void LayerCall::Finish() {
  const bool is_function = row_.is_function();
  for (const Json* options : {&std::as_const(arguments_), is_function ? &std::as_const(arguments_) : &layer_.config}) {
    for (const auto& [key, value] : options->items()) {
      const bool is_relevant = !IsIrrelevant(key) || (is_function && key == "dtype" && value.is_string());
      const bool is_set = !value.is_null() && value != false && value != std::string();
      if (is_set && is_relevant && !asked_.contains(key) && (row_.traits & kAnyOptions) == 0) RefuseOption(key);
    }
  }
  Require(stored_.weights.size() <= kinds_.size(), "it has {} in the file, but its config needs {}",
          Counted(std::ssize(stored_.weights), "weight"), kinds_.size());
  lowering_.kinds[&layer_] = kinds_;
}

}  // namespace tensorctl::keras
