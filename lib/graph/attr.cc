#include "lib/graph/attr.h"

#include <algorithm>

namespace tensorctl {
namespace {

using ConstantPtr = std::shared_ptr<const Constant>;

template <class T>
const T& Get(const AttrMap& attrs, std::string_view name, std::string_view kind) {
  const Attr* attr = attrs.Find(name);
  Require(attr != nullptr, "attribute {} is missing", name);
  const T* value = attr->get_if<T>();
  if (value == nullptr) Fail("attribute {} is {}, but must be {}", name, ToString(*attr), kind);
  return *value;
}

template <class T>
std::vector<T> GetList(const AttrMap& attrs, std::string_view name, std::string_view kind) {
  std::vector<T> values;
  // Some writers leave the list out of an attribute whose list is empty.
  if (attrs.FindAs<std::monostate>(name) != nullptr) return values;
  for (const Attr& item : Get<AttrList>(attrs, name, kind)) {
    const T* value = item.get_if<T>();
    if (value == nullptr) Fail("attribute {} holds {}, but must be {}", name, ToString(item), kind);
    values.push_back(*value);
  }
  return values;
}

template <class Entries>
auto LowerBound(Entries& entries, std::string_view name) {
  return std::lower_bound(entries.begin(), entries.end(), name, [](const AttrMap::Entry& entry, std::string_view key) {
    return key.compare(entry.first) > 0;
  });
}

struct AttrText {
  std::string operator()(std::monostate) const { return "empty"; }
  std::string operator()(const std::string& text) const { return '"' + text + '"'; }
  std::string operator()(const ConstantPtr& value) const { return fmt::format("{} {}", value->dtype, value->shape); }
  std::string operator()(const FunctionName& function) const { return function.name; }
  std::string operator()(const AttrPlaceholder& placeholder) const { return '$' + placeholder.name; }
  std::string operator()(const AttrList& list) const {
    std::string text = "[";
    for (const Attr& item : list) text += (text.size() > 1 ? "," : "") + ToString(item);
    return text + ']';
  }
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

bool Same(const auto& a, const auto& b) { return a == b; }
bool Same(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool Same(const AttrPlaceholder& a, const AttrPlaceholder& b) { return a.name == b.name; }

bool Same(const FunctionName& a, const FunctionName& b) {
  return a.name == b.name && Identical(a.attrs ? *a.attrs : AttrMap(), b.attrs ? *b.attrs : AttrMap());
}

bool Same(const AttrList& a, const AttrList& b) {
  return std::ranges::equal(a, b, [](const Attr& x, const Attr& y) { return Identical(x, y); });
}

bool Same(const ConstantPtr& a, const ConstantPtr& b) {
  if (a->dtype != b->dtype || a->shape != b->shape) return false;
  if (!a->elements || !b->elements) return a->uninterpreted == b->uninterpreted;
  if (a->elements.size() == b->elements.size()) return Identical(a->elements, b->elements);
  return Identical(a->ToTensor(), b->ToTensor());
}

}  // namespace

ConstantPtr Constant::Of(const Tensor& tensor) {
  return std::make_shared<Constant>(Constant{.dtype = tensor.dtype(),
                                             .shape = tensor.shape(),
                                             .elements = tensor.Reshaped({tensor.size()}),
                                             .is_packed = kPlainTypes.contains(tensor.dtype())});
}

Tensor Constant::ToTensor() const {
  if (!elements) FailUnsupported("constants of dtype {} are not supported", dtype);
  Require(shape.is_known(), "a constant cannot have the shape {}", shape);
  const int64_t stored = elements.size();
  if (stored >= shape.size()) return elements.Part(0, shape);  // TensorFlow ignores any surplus.
  if (stored == 0) return Tensor::Zeros(dtype, shape);
  Tensor tensor(dtype, shape);
  CopyElements(elements, 0, tensor, 0, stored);
  FillElements(elements, stored - 1, tensor, stored, tensor.size() - stored);
  return tensor;
}

std::string ToString(const Attr& attr) { return std::visit(AttrText(), static_cast<const AttrVariant&>(attr)); }

bool Identical(const Attr& a, const Attr& b) {
  return a.index() == b.index() && std::visit([&]<class T>(const T& value) { return Same(value, *b.get_if<T>()); },
                                              static_cast<const AttrVariant&>(a));
}

bool Identical(const AttrMap& a, const AttrMap& b) {
  return std::ranges::equal(a, b, [](const AttrMap::Entry& x, const AttrMap::Entry& y) {
    return x.first == y.first && Identical(x.second, y.second);
  });
}

// Out of line, so that the variant's copying and destruction are compiled once.
AttrMap::AttrMap() = default;
AttrMap::AttrMap(const AttrMap&) = default;
AttrMap::AttrMap(AttrMap&&) noexcept = default;
AttrMap& AttrMap::operator=(const AttrMap&) = default;
AttrMap& AttrMap::operator=(AttrMap&&) noexcept = default;
AttrMap::~AttrMap() = default;

AttrMap::AttrMap(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

const Attr* AttrMap::Find(std::string_view name) const {
  const auto found = LowerBound(entries_, name);
  return found != entries_.end() && found->first == name ? &found->second : nullptr;
}

void AttrMap::Set(std::string_view name, Attr value) {
  const auto found = LowerBound(entries_, name);
  if (found != entries_.end() && found->first == name) {
    found->second = std::move(value);
  } else {
    entries_.emplace(found, name, std::move(value));
  }
}

void AttrMap::Erase(std::string_view name) {
  const auto found = LowerBound(entries_, name);
  if (found != entries_.end() && found->first == name) entries_.erase(found);
}

int64_t AttrMap::Int(std::string_view name) const { return Get<int64_t>(*this, name, "an integer"); }
float AttrMap::Float(std::string_view name) const { return Get<float>(*this, name, "a float"); }
bool AttrMap::Bool(std::string_view name) const { return Get<bool>(*this, name, "true or false"); }
const std::string& AttrMap::String(std::string_view name) const { return Get<std::string>(*this, name, "a string"); }
DType AttrMap::Type(std::string_view name) const { return WithoutRef(Get<DType>(*this, name, "a dtype")); }
const Shape& AttrMap::ShapeValue(std::string_view name) const { return Get<Shape>(*this, name, "a shape"); }
const Constant& AttrMap::ConstantValue(std::string_view name) const {
  return *Get<ConstantPtr>(*this, name, "a tensor");
}
const FunctionName& AttrMap::Function(std::string_view name) const {
  return Get<FunctionName>(*this, name, "a function");
}
std::vector<int64_t> AttrMap::Ints(std::string_view name) const {
  return GetList<int64_t>(*this, name, "a list of integers");
}
std::vector<float> AttrMap::Floats(std::string_view name) const {
  return GetList<float>(*this, name, "a list of floats");
}
std::vector<std::string> AttrMap::Strings(std::string_view name) const {
  return GetList<std::string>(*this, name, "a list of strings");
}
std::vector<Shape> AttrMap::Shapes(std::string_view name) const {
  return GetList<Shape>(*this, name, "a list of shapes");
}
std::vector<FunctionName> AttrMap::Functions(std::string_view name) const {
  return GetList<FunctionName>(*this, name, "a list of functions");
}

std::vector<DType> AttrMap::Types(std::string_view name) const {
  std::vector<DType> dtypes = GetList<DType>(*this, name, "a list of dtypes");
  for (DType& dtype : dtypes) dtype = WithoutRef(dtype);
  return dtypes;
}

}  // namespace tensorctl
