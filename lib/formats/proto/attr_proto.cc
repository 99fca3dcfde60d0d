#include "lib/formats/proto/attr_proto.h"

#include <bit>
#include <cstring>
#include <utility>

#include "lib/codecs/tensor_proto.h"

namespace tensorctl {
namespace {

// A list numbers its fields as an AttrValue does, except for functions.
enum AttrField {
  kList = 1,
  kString = 2,
  kInt = 3,
  kFloat = 4,
  kBool = 5,
  kType = 6,
  kShape = 7,
  kTensor = 8,
  kPlaceholder = 9,
  kFunction = 10,
  kFunctionInList = 9,
};
enum FunctionNameField { kFunctionName = 1, kFunctionAttrs = 2 };

Attr FromVarint(int number, int64_t value) {
  if (number == kBool) return value != 0;
  if (number == kType) return static_cast<DType>(value);
  return value;
}

class AttrDecoder {
 public:
  // `depth` counts the function attributes around this one.
  AttrDecoder(const Bytes& file, int depth) : file_(file), depth_(depth) {
    constexpr int kDeepest = 32;
    Require(depth <= kDeepest, "attributes are nested more than {} deep", kDeepest);
  }

  void AddEntry(std::string_view entry, AttrMap& attrs) const {
    Attr attr;
    for (const WireField& field : WireFields(FindView(entry, kMapValue))) {
      if (field.number <= kFunction) attr = Value(field);
    }
    attrs.Set(FindView(entry, kMapKey), std::move(attr));
  }

 private:
  Attr Value(const WireField& field) const {
    switch (field.number) {
      case kList:
        return List(field.View());
      case kString:
        return field.String();
      case kFloat:
        return std::bit_cast<float>(field.Fixed32());
      case kShape:
        return DecodeShape(field.View());
      case kTensor:
        return std::make_shared<const Constant>(DecodeConstant(field.View(), file_));
      case kPlaceholder:
        return AttrPlaceholder{field.String()};
      case kFunction:
        return Function(field.View());
      default:
        return FromVarint(field.number, field.Int());
    }
  }

  AttrList List(std::string_view message) const {
    AttrList list;
    for (const WireField& field : WireFields(message)) {
      if (field.number == kInt || field.number == kBool || field.number == kType) {
        field.ForEachInt([&](int64_t value) { list.push_back(FromVarint(field.number, value)); });
      } else if (field.number == kFloat) {
        for (std::string_view rest = field.FixedValues(4); !rest.empty(); rest.remove_prefix(4)) {
          float value = 0;
          std::memcpy(&value, rest.data(), 4);
          list.emplace_back(value);
        }
      } else if (field.number == kFunctionInList) {
        list.emplace_back(Function(field.View()));
      } else if (field.number == kString || field.number == kShape || field.number == kTensor) {
        list.push_back(Value(field));
      }
    }
    return list;
  }

  FunctionName Function(std::string_view message) const {
    AttrMap attrs;
    for (const WireField& field : WireFields(message)) {
      if (field.number == kFunctionAttrs) AttrDecoder(file_, depth_ + 1).AddEntry(field.View(), attrs);
    }
    return {std::string(FindView(message, kFunctionName)),
            attrs.empty() ? nullptr : std::make_shared<const AttrMap>(std::move(attrs))};
  }

  const Bytes& file_;
  int depth_;
};

struct AttrEncoder {
  WireWriter& message;
  bool in_list = false;

  void Put(const Attr& attr) const { std::visit(*this, static_cast<const AttrVariant&>(attr)); }

  void operator()(std::monostate) const {}
  void operator()(const std::string& text) const { message.Put(kString, text); }
  void operator()(int64_t value) const { message.Put(kInt, value); }
  void operator()(float value) const { message.PutFixed32(kFloat, std::bit_cast<uint32_t>(value)); }
  void operator()(bool value) const { message.Put(kBool, value); }
  void operator()(DType dtype) const { message.Put(kType, static_cast<int64_t>(dtype)); }
  void operator()(const Shape& shape) const { message.Put(kShape, EncodeShape(shape)); }
  void operator()(const std::shared_ptr<const Constant>& value) const { message.Put(kTensor, EncodeConstant(*value)); }
  void operator()(const AttrPlaceholder& placeholder) const { message.Put(kPlaceholder, placeholder.name); }

  void operator()(const FunctionName& function) const {
    WireWriter inner;
    inner.PutUnlessDefault(kFunctionName, function.name);
    if (function.attrs) EncodeAttrs(*function.attrs, kFunctionAttrs, inner);
    message.Put(in_list ? kFunctionInList : kFunction, inner.Take());
  }

  void operator()(const AttrList& list) const {
    WireWriter items;
    for (const Attr& item : list) AttrEncoder{items, true}.Put(item);
    message.Put(kList, PackNumbers(items.Take()));
  }

  // Joins each run of numbers into one packed field, which is how TensorFlow writes them.
  static std::string PackNumbers(std::string_view fields) {
    WireWriter packed;
    std::string run;
    int run_number = kInt;
    for (const WireField& field : WireFields(fields)) {
      if (field.number != run_number) packed.PutUnlessDefault(run_number, std::exchange(run, {}));
      run_number = field.number;
      if (field.type == WireField::kDelimited) packed.PutEncoded(field.encoded);
      if (field.type != WireField::kDelimited) run += field.encoded.substr(1);
    }
    return packed.PutUnlessDefault(run_number, run).Take();
  }
};

}  // namespace

void DecodeAttrEntry(std::string_view entry, const Bytes& file, AttrMap& attrs) {
  AttrDecoder(file, 0).AddEntry(entry, attrs);
}

void EncodeAttrs(const AttrMap& attrs, int number, WireWriter& message) {
  for (const auto& [name, attr] : attrs) {
    WireWriter value;
    AttrEncoder{value}.Put(attr);
    message.PutMapEntry(number, name, value.Take());
  }
}

}  // namespace tensorctl
