// Example {Features features = 1}; SequenceExample {Features context = 1; FeatureLists lists = 2}. Each of those
// is a map, in field 1, from a name to a Feature or to a FeatureList {repeated Feature = 1}. A Feature is one of
// three lists, each with its values in field 1.
#include "lib/codecs/example.h"

#include <algorithm>

#include "lib/base/stored_tensor.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

constexpr int kFeatures = 1;
constexpr int kFeatureLists = 2;
constexpr int kItems = 1;

// By field number.
constexpr DType kListTypes[] = {DType::kUnknown, DType::kString, DType::kFloat32, DType::kInt64};

void ForEachItem(std::string_view message, FunctionRef<void(const WireField&)> visit) {
  for (const WireField& field : WireFields(message)) {
    if (field.number == kItems) visit(field);
  }
}

void ForEachEntry(std::string_view message, int map_field, FeatureVisitor visit) {
  for (const WireField& map : WireFields(message)) {
    if (map.number != map_field) continue;
    ForEachItem(map.View(), [&](const WireField& entry) {
      visit(FindView(entry.View(), kMapKey), FindView(entry.View(), kMapValue));
    });
  }
}

std::string EncodeList(const Tensor& tensor) {
  WireWriter list;
  if (tensor.dtype() == DType::kFloat32) return list.Put(kItems, ElementBytes(tensor)).Take();
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) list.Put(kItems, text);
    return list.Take();
  }
  std::string packed;
  for (const int64_t value : tensor.values<int64_t>()) AppendVarint(packed, value);
  return list.Put(kItems, packed).Take();
}

}  // namespace

void ForEachFeature(std::string_view example, FeatureVisitor visit) { ForEachEntry(example, kFeatures, visit); }

void ForEachFeatureList(std::string_view sequence_example, FeatureVisitor visit) {
  ForEachEntry(sequence_example, kFeatureLists, visit);
}

std::vector<std::string_view> FeatureSteps(std::string_view list) {
  std::vector<std::string_view> steps;
  ForEachItem(list, [&](const WireField& step) { steps.push_back(step.View()); });
  return steps;
}

bool FeatureValues::Append(std::string_view feature) {
  bool has_list = false;
  for (const WireField& list : WireFields(feature)) {
    if (list.number >= std::ssize(kListTypes)) continue;
    Require(kListTypes[list.number] == dtype_, "it holds {}, but must hold {}", kListTypes[list.number], dtype_);
    has_list = true;
    ForEachItem(list.View(), [&](const WireField& items) {
      if (dtype_ == DType::kString) return strings_.push_back(items.View());
      if (dtype_ == DType::kInt64) return items.ForEachInt([&](int64_t value) { AppendField(numbers_, value); });
      numbers_ += items.FixedValues(sizeof(float));
    });
  }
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
  WireWriter map;
  for (const auto& [name, tensor] : features) {
    const auto* type = std::ranges::find(kListTypes, tensor.dtype());
    Require(type != std::end(kListTypes), "feature {} is {}, but must be float32, int64 or string", name,
            tensor.dtype());
    map.PutMapEntry(kItems, name, WireWriter().Put(static_cast<int>(type - kListTypes), EncodeList(tensor)).Take());
  }
  return WireWriter().Put(kFeatures, map.Take()).Take();
}

}  // namespace tensorctl
