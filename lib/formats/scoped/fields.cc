#include "lib/formats/scoped/fields.h"

#include <algorithm>
#include <utility>

#include "lib/base/exact_cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {
namespace {

void RequireKind(bool is_right, const Json& value, std::string_view needed) {
  if (!is_right) Fail("found {:.60} where {} is needed", value.dump(), needed);
}

Attr ItemFromJson(const Json& value, AttrSpec::Kind kind, const std::string& folder) {
  switch (kind) {
    case AttrSpec::Kind::kString:
      return TextFromJson(value, "it");
    case AttrSpec::Kind::kInt:
      RequireKind(value.is_number_integer(), value, "an integer");
      return TensorFromJson(value, DType::kInt64).ToInt();
    case AttrSpec::Kind::kFloat:
      return TensorFromJson(value, DType::kFloat32).scalar<float>();
    case AttrSpec::Kind::kBool:
      RequireKind(value.is_boolean(), value, "true or false");
      return value.get<bool>();
    case AttrSpec::Kind::kType:
      return DTypeFromJson(value);
    case AttrSpec::Kind::kShape:
      return ShapeFromJson(value);
    case AttrSpec::Kind::kTensor:
      return Constant::Of(ValueFromJson(value, DType::kUnknown, folder));
    default:
      FailUnsupported("scoped JSON has no functions");
  }
}

}  // namespace

void CheckKeys(const Json& object, std::string_view required, std::string_view optional) {
  RequireKind(object.is_object(), object, "an object");
  std::vector<std::string> known;
  for (std::string_view key : SplitText(required, ' ')) known.emplace_back(key);
  const size_t required_count = known.size();
  for (std::string_view key : SplitText(optional, ' ')) known.emplace_back(key);
  for (const auto& item : object.items()) {
    if (std::ranges::count(known, item.key()) == 0)
      Fail("it has the key \"{}\", which is none of {}", item.key(), JoinNames(known));
  }
  for (size_t i = 0; i < required_count; ++i) Require(object.contains(known[i]), "it needs the key \"{}\"", known[i]);
}

const std::string& TextFromJson(const Json& value, std::string_view what) {
  if (!value.is_string()) Fail("{} is {:.60}, but must be a string", what, value.dump());
  return value.get_ref<const std::string&>();
}

DType DTypeFromJson(const Json& value) {
  const std::optional<DType> dtype = ParseDType(TextFromJson(value, "a dtype"));
  if (!dtype || !kAllTypes.contains(*dtype)) Fail("{} is not a dtype, such as \"float32\"", value.dump());
  return *dtype;
}

Shape ShapeFromJson(const Json& value) {
  if (value.is_null()) return Shape::Unknown();
  RequireKind(value.is_array() && value.size() <= kMaxRank, value, "a shape such as [null, 3]");
  Shape shape;
  for (const Json& dim : value) {
    RequireKind(dim.is_null() || dim.is_number_unsigned(), dim, "a dimension or null");
    shape.Append(dim.is_null() ? kUnknownDim : TensorFromJson(dim, DType::kInt64).ToInt());
  }
  return shape;
}

Tensor ValueFromJson(const Json& value, DType dtype, const std::string& folder) {
  if (value.is_object() && value.contains("npy")) {
    CheckKeys(value, "npy", "");
    const std::string path = PathInside(folder, TextFromJson(value["npy"], "npy"));
    const Bytes file = MapFile(path);
    return At(path, [&] { return ExactCast(DecodeNpy(file), dtype); });
  }
  Tensor tensor = TensorFromJson(value, dtype);
  if (dtype != DType::kUnknown) return tensor;
  if (tensor.dtype() == DType::kFloat64) return ExactCast(tensor, DType::kFloat32);
  const bool fits =
      tensor.dtype() == DType::kInt64 && std::ranges::all_of(tensor.values<int64_t>(), std::in_range<int32_t, int64_t>);
  return fits ? ExactCast(tensor, DType::kInt32) : tensor;
}

Attr AttrFromJson(const Json& value, const AttrSpec& spec, const std::string& folder) {
  if (!spec.is_list) return ItemFromJson(value, spec.kind, folder);
  RequireKind(value.is_array(), value, "a list");
  AttrList list;
  for (const Json& item : value) list.push_back(ItemFromJson(item, spec.kind, folder));
  return list;
}

SliceIndex ParseSliceIndex(std::string_view text) {
  constexpr size_t kMostItems = 32;  // A mask has a bit for each.
  const std::vector<std::string_view> items = SplitText(text, ',');
  Require(!items.empty() && items.size() <= kMostItems, "index \"{}\" must have from 1 to {} parts", text, kMostItems);
  SliceIndex index;
  for (const char* mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
    index.masks.Set(mask, int64_t{0});
  for (size_t i = 0; i < items.size(); ++i) {
    const auto mark = [&](const char* mask) { index.masks.Set(mask, index.masks.Int(mask) | int64_t{1} << i); };
    const std::string_view item = Trimmed(items[i]);
    std::vector<std::string_view> parts = SplitText(item, ':');
    const auto number = [&](size_t part, int32_t fallback) {
      if (part >= parts.size() || Trimmed(parts[part]).empty()) return fallback;
      const int64_t value = ParseInteger(Trimmed(parts[part])).value_or(INT64_MAX);
      Require(std::in_range<int32_t>(value), "index \"{}\" has {} where an int32 is needed", text, parts[part]);
      return static_cast<int32_t>(value);
    };
    Require(!parts.empty() && parts.size() <= 3, "index \"{}\" has a part that is not a number, a:b:c, ... or None",
            text);
    if (item == "..." || item == "None") {
      mark(item == "..." ? "ellipsis_mask" : "new_axis_mask");
      parts.clear();
    }
    if (parts.size() == 1) mark("shrink_axis_mask");
    if (parts.size() > 1 && Trimmed(parts[0]).empty()) mark("begin_mask");
    if (parts.size() > 1 && Trimmed(parts[1]).empty()) mark("end_mask");
    index.begin.push_back(number(0, 0));
    index.end.push_back(parts.size() == 1 ? number(0, 0) + 1 : number(1, 0));
    index.strides.push_back(number(2, 1));
  }
  return index;
}

// The parser keeps no positions.
std::vector<int> NodeLines(std::string_view text) {
  std::vector<int> lines;
  std::vector<bool> lists_nodes;  // For each list or object that is open.
  std::string_view last_string;
  int line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\n') ++line;
    if (letter == '{' && !lists_nodes.empty() && lists_nodes.back()) lines.push_back(line);
    if (letter == '{' || letter == '[') lists_nodes.push_back(letter == '[' && last_string == "nodes");
    if (letter == '}' || letter == ']') lists_nodes.pop_back();
    if (letter == '[' || letter == ',') last_string = {};
    if (letter != '"') continue;
    const size_t start = ++i;
    while (text[i] != '"') i += text[i] == '\\' ? 2 : 1;
    last_string = text.substr(start, i - start);
  }
  return lines;
}

}  // namespace tensorctl
