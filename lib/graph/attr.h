// A node's attributes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lib/base/tensor.h"

namespace tensorctl {

class Attr;
class AttrMap;

// A tensor as a model stores it, which can be far smaller than the tensor itself.
struct Constant {
  DType dtype = DType::kUnknown;
  Shape shape;
  // The leading elements, as a vector: the last one repeats, and with none all are zero. They may lie
  // unaligned in a mapped file. Null if the dtype is one that we cannot read.
  Tensor elements;
  bool is_packed = true;      // Whether the file had them as tensor_content, not as a list of values.
  std::string uninterpreted;  // See Node::uninterpreted.

  static std::shared_ptr<const Constant> Of(const Tensor& tensor);

  // Shares `elements` when all of them are stored.
  Tensor ToTensor() const;
};

struct FunctionName {
  std::string name;
  std::shared_ptr<const AttrMap> attrs;  // Null for none.
};

// In a function's body: stands for the function's attribute of that name.
struct AttrPlaceholder {
  std::string name;
};

using AttrList = std::vector<Attr>;  // An empty list has no element type.
using AttrVariant = std::variant<std::monostate, std::string, int64_t, float, bool, DType, Shape,
                                 std::shared_ptr<const Constant>, FunctionName, AttrPlaceholder, AttrList>;

class Attr : public AttrVariant {
 public:
  using AttrVariant::AttrVariant;

  template <class T>
  static Attr ListOf(const std::vector<T>& values) {
    return AttrList(values.begin(), values.end());
  }

  // Null if it holds something else.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(static_cast<const AttrVariant*>(this));
  }
};

// For people: a tensor shows as its dtype and shape.
std::string ToString(const Attr& attr);

// Compares tensors by value, however they are stored.
bool Identical(const Attr& a, const Attr& b);

// Ordered by name.
class AttrMap {
 public:
  using Entry = std::pair<std::string, Attr>;

  AttrMap();
  AttrMap(std::initializer_list<Entry> entries);
  AttrMap(const AttrMap&);
  AttrMap(AttrMap&&) noexcept;
  AttrMap& operator=(const AttrMap&);
  AttrMap& operator=(AttrMap&&) noexcept;
  ~AttrMap();

  const Attr* Find(std::string_view name) const;
  void Set(std::string_view name, Attr value);
  void Erase(std::string_view name);

  // Null if it is missing or holds something else.
  template <class T>
  const T* FindAs(std::string_view name) const {
    const Attr* attr = Find(name);
    return attr != nullptr ? attr->get_if<T>() : nullptr;
  }

  // An attribute that is missing or of another kind is bad input.
  int64_t Int(std::string_view name) const;
  float Float(std::string_view name) const;
  bool Bool(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  DType Type(std::string_view name) const;  // Never a reference type.
  const Shape& ShapeValue(std::string_view name) const;
  const Constant& ConstantValue(std::string_view name) const;
  const FunctionName& Function(std::string_view name) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<float> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;
  std::vector<DType> Types(std::string_view name) const;
  std::vector<Shape> Shapes(std::string_view name) const;
  std::vector<FunctionName> Functions(std::string_view name) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

 private:
  std::vector<Entry> entries_;
};

bool Identical(const AttrMap& a, const AttrMap& b);

}  // namespace tensorctl
