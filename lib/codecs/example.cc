// Example {Features features = 1}; SequenceExample {Features context = 1; FeatureLists lists = 2}. Each of those
// is a map, in field 1, from a name to a Feature or to a FeatureList {repeated Feature = 1}. A Feature is one of
// three lists, each with its values in field 1.
#include "lib/codecs/example.h"

#include <algorithm>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/message.h"

namespace tensorctl {
namespace {

constexpr int kFeatures = 1;
constexpr int kFeatureLists = 2;
constexpr int kItems = 1;
constexpr int kName = 1;
constexpr int kValue = 2;

// By field number.
constexpr DType kListTypes[] = {DType::kUnknown, DType::kString, DType::kFloat32, DType::kInt64};

void ForEachItem(std::string_view message, FunctionRef<void(std::string_view)> visit) {
  ForEachField(message, [&](int number, std::string_view body) {
    if (number == kItems) visit(body);
  });
}

void ForEachEntry(std::string_view message, int map_field, FeatureVisitor visit) {
  ForEachField(message, [&](int number, std::string_view map) {
    if (number == map_field)
      ForEachItem(map, [&](std::string_view entry) { visit(FieldBody(entry, kName), FieldBody(entry, kValue)); });
  });
}

std::string EncodeList(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return DelimitedField(kItems, ElementBytes(tensor));
  std::string items;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) items += DelimitedField(kItems, text);
    return items;
  }
  for (const int64_t value : tensor.values<int64_t>()) items += Varint(value);
  return DelimitedField(kItems, items);
}

}  // namespace

void ForEachFeature(std::string_view example, FeatureVisitor visit) { ForEachEntry(example, kFeatures, visit); }

void ForEachFeatureList(std::string_view sequence_example, FeatureVisitor visit) {
  ForEachEntry(sequence_example, kFeatureLists, visit);
}

std::vector<std::string_view> FeatureSteps(std::string_view list) {
  std::vector<std::string_view> steps;
  ForEachItem(list, [&](std::string_view step) { steps.push_back(step); });
  return steps;
}

bool FeatureValues::Append(std::string_view feature) {
  bool has_list = false;
  ForEachField(feature, [&](int number, std::string_view list) {
    if (number >= std::ssize(kListTypes)) return;
    Require(kListTypes[number] == dtype_, "it holds {}, but must hold {}", kListTypes[number], dtype_);
    has_list = true;
    ForEachItem(list, [&](std::string_view items) {
      if (dtype_ == DType::kString) return strings_.push_back(items);
      if (dtype_ == DType::kInt64) return ForEachVarint(items, [&](int64_t value) { AppendField(numbers_, value); });
      Require(items.size() % sizeof(float) == 0, "its list ends inside a float");
      numbers_ += items;
    });
  });
  return has_list;
}

int64_t FeatureValues::size() const {
  return std::ssize(strings_) + static_cast<int64_t>(numbers_.size() / SizeOf(dtype_));
}

Tensor FeatureValues::ToTensor() const {
  Tensor tensor(dtype_, {size()});
  if (dtype_ == DType::kString) std::ranges::copy(strings_, tensor.mutable_data<std::string>());
  numbers_.copy(reinterpret_cast<char*>(tensor.mutable_bytes()), numbers_.size());
  return tensor;
}

std::string EncodeExample(std::span<const NamedTensor> features) {
  std::string map;
  for (const auto& [name, tensor] : features) {
    const auto* type = std::ranges::find(kListTypes, tensor.dtype());
    Require(type != std::end(kListTypes), "feature {} is {}, but must be float32, int64 or string", name,
            tensor.dtype());
    const std::string feature = DelimitedField(static_cast<int>(type - kListTypes), EncodeList(tensor));
    map += DelimitedField(kItems, DelimitedField(kName, name) + DelimitedField(kValue, feature));
  }
  return DelimitedField(kFeatures, map);
}

}  // namespace tensorctl
