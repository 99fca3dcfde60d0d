#include "lib/ops/core/signature.h"

#include <algorithm>

namespace tensorctl {
namespace {

using Kind = AttrSpec::Kind;

// Far above any real graph, and low enough that a file cannot make us allocate without bound.
constexpr int64_t kMostArgs = 1 << 20;

int LengthOf(const ArgSpec& arg, const AttrMap& attrs) {
  if (!arg.type_list_attr.empty()) {
    const auto* list = attrs.FindAs<AttrList>(arg.type_list_attr);
    return static_cast<int>(list != nullptr ? list->size() : attrs.Types(arg.type_list_attr).size());
  }
  if (arg.number_attr.empty()) return 1;
  const int64_t length = attrs.Int(arg.number_attr);
  Require(0 <= length && length <= kMostArgs, "attribute {} is {}, but must be from 0 to {}", arg.number_attr, length,
          kMostArgs);
  return static_cast<int>(length);
}

// The argument at `position`, and the index within it.
std::pair<const ArgSpec*, int> Locate(std::span<const ArgSpec> args, const AttrMap& attrs, int position) {
  int index = position;
  for (const ArgSpec& arg : args) {
    const int length = LengthOf(arg, attrs);
    if (index < length) return {&arg, index};
    index -= length;
  }
  Fail("it has no argument {}", position);
}

DType DeclaredType(const ArgSpec& arg, const AttrMap& attrs, int index) {
  const DType* dtype = &arg.dtype;
  if (!arg.type_attr.empty()) dtype = attrs.FindAs<DType>(arg.type_attr);
  if (!arg.type_list_attr.empty()) dtype = (*attrs.FindAs<AttrList>(arg.type_list_attr))[index].get_if<DType>();
  return dtype != nullptr ? WithoutRef(*dtype) : DType::kUnknown;
}

bool HasKind(const Attr& value, Kind kind) {
  // Kind lists the variant's alternatives in order, after monostate.
  return value.index() == static_cast<size_t>(kind) + 1;
}

void CheckItem(const AttrSpec& spec, const Attr& value) {
  constexpr std::string_view kKinds[] = {"a string", "an integer", "a float",  "true or false",
                                         "a dtype",  "a shape",    "a tensor", "a function"};
  if (!HasKind(value, spec.kind)) {
    Fail("attribute {} holds {} where it needs {}", spec.name, ToString(value), kKinds[static_cast<int>(spec.kind)]);
  }
  if (const auto* dtype = value.get_if<DType>(); dtype != nullptr && *dtype != DType::kUnknown) {
    if (!kAllTypes.contains(WithoutRef(*dtype))) FailUnsupported("dtype {} is not supported", *dtype);
    if (spec.allowed_dtypes.bits != 0 && !spec.allowed_dtypes.contains(WithoutRef(*dtype))) {
      Fail("{} is {}, but must be one of {}", spec.name, *dtype, ToString(spec.allowed_dtypes));
    }
  }
  const auto* text = value.get_if<std::string>();
  if (text != nullptr && !spec.allowed_strings.empty() && std::ranges::count(spec.allowed_strings, *text) == 0) {
    Fail("attribute {} is \"{}\", but must be one of {}", spec.name, *text,
         ToString(Attr::ListOf(spec.allowed_strings)));
  }
}

void CheckAttr(const AttrSpec& spec, const Attr& value) {
  if (!spec.is_list) {
    CheckItem(spec, value);
    if (spec.minimum && *value.get_if<int64_t>() < *spec.minimum) {
      Fail("attribute {} is {}, but must be at least {}", spec.name, ToString(value), *spec.minimum);
    }
    return;
  }
  const auto* list = value.get_if<AttrList>();
  if (list == nullptr) Fail("attribute {} is {}, but must be a list", spec.name, ToString(value));
  if (std::ssize(*list) < spec.minimum.value_or(0)) {
    Fail("attribute {} is {}, but needs at least {} values", spec.name, ToString(value), *spec.minimum);
  }
  for (const Attr& item : *list) CheckItem(spec, item);
}

// Where only one attribute that gives a list's length is missing, the number of inputs settles it.
void CompleteListLength(const OpSignature& signature, AttrMap& attrs, int num_inputs) {
  const ArgSpec* open = nullptr;
  int open_count = 0;
  for (const ArgSpec& arg : signature.inputs) {
    const std::string_view name = arg.number_attr.empty() ? arg.type_list_attr : arg.number_attr;
    if (name.empty() || attrs.Find(name) != nullptr) {
      num_inputs -= LengthOf(arg, attrs);
      continue;
    }
    if (open != nullptr && (open->number_attr != arg.number_attr || open->type_list_attr != arg.type_list_attr)) return;
    open = &arg;
    ++open_count;
  }
  if (open == nullptr) return;
  const int64_t length = std::max(num_inputs, 0) / open_count;
  if (open->number_attr.empty()) {
    attrs.Set(open->type_list_attr, AttrList(length, DType::kUnknown));
  } else {
    attrs.Set(open->number_attr, length);
  }
}

void SetDeclaredType(const ArgSpec& arg, AttrMap& attrs, int index, DType dtype) {
  if (!arg.type_attr.empty()) return attrs.Set(arg.type_attr, dtype);
  AttrList list = *attrs.FindAs<AttrList>(arg.type_list_attr);
  list[index] = dtype;
  attrs.Set(arg.type_list_attr, std::move(list));
}

}  // namespace

std::vector<std::string> CompleteAttrs(OpNode& node, int num_inputs) {
  const OpSignature& signature = SignatureOf(*node.op);
  AttrMap& attrs = node.attrs;
  for (const AttrSpec& spec : signature.attrs) {
    if (spec.is_list && attrs.FindAs<std::monostate>(spec.name) != nullptr) attrs.Set(spec.name, AttrList());
  }
  CompleteListLength(signature, attrs, num_inputs);
  for (const AttrSpec& spec : signature.attrs) {
    if (const Attr* value = attrs.Find(spec.name)) {
      CheckAttr(spec, *value);
    } else if (!spec.follows_inputs || spec.is_list) {
      Require(spec.default_value.has_value(), "attribute {} is missing", spec.name);
      attrs.Set(spec.name, *spec.default_value);
    }
  }
  const int expected = CountArgs(signature.inputs, attrs);
  Require(num_inputs == expected, "it has {} inputs, but takes {} ({})", num_inputs, expected, node.op->inputs);
  std::vector<std::string> unknown;
  for (const auto& [name, value] : attrs) {
    if (!name.starts_with('_') && std::ranges::count(signature.attrs, name, &AttrSpec::name) == 0)
      unknown.push_back(name);
  }
  return unknown;
}

std::vector<DType> BindTypes(OpNode& node, std::span<DType> inputs) {
  const OpSignature& signature = SignatureOf(*node.op);
  AttrMap& attrs = node.attrs;
  int position = 0;
  for (const ArgSpec& arg : signature.inputs) {
    for (int index = 0, length = LengthOf(arg, attrs); index < length; ++index, ++position) {
      DType& found = inputs[position];
      const DType needed = arg.is_ref ? DType::kResource : DeclaredType(arg, attrs, index);
      if (found == DType::kUnknown) found = needed;
      if (found == needed) continue;
      // Old graphs pass tables and tensor arrays around as strings. Here they are resources.
      const bool is_open = needed == DType::kUnknown || (needed == DType::kString && found == DType::kResource);
      if (!is_open || arg.dtype != DType::kUnknown) {
        Fail("{} is {}, but must be {}", ArgName(signature.inputs, attrs, position), found,
             arg.is_ref ? "a variable" : ToString(needed));
      }
      SetDeclaredType(arg, attrs, index, found);
    }
  }
  for (const AttrSpec& spec : signature.attrs) {
    if (!spec.follows_inputs) continue;
    if (const Attr* value = attrs.Find(spec.name)) {
      CheckAttr(spec, *value);
    } else {
      attrs.Set(spec.name, spec.default_value.value_or(DType::kUnknown));
    }
  }
  std::vector<DType> outputs;
  for (const ArgSpec& arg : signature.outputs) {
    for (int index = 0, length = LengthOf(arg, attrs); index < length; ++index) {
      outputs.push_back(arg.is_ref ? DType::kResource : DeclaredType(arg, attrs, index));
    }
  }
  return outputs;
}

int CountArgs(std::span<const ArgSpec> args, const AttrMap& attrs) {
  int count = 0;
  for (const ArgSpec& arg : args) count += LengthOf(arg, attrs);
  return count;
}

std::optional<ArgRange> FindArg(std::span<const ArgSpec> args, const AttrMap& attrs, std::string_view name) {
  ArgRange range;
  for (const ArgSpec& arg : args) {
    range = {range.begin + range.count, LengthOf(arg, attrs)};
    if (arg.name == name) return range;
  }
  return std::nullopt;
}

const ArgSpec& ArgAt(std::span<const ArgSpec> args, const AttrMap& attrs, int position) {
  return *Locate(args, attrs, position).first;
}

std::string ArgName(std::span<const ArgSpec> args, const AttrMap& attrs, int position) {
  const auto [arg, index] = Locate(args, attrs, position);
  const bool is_list = !arg->number_attr.empty() || !arg->type_list_attr.empty();
  return is_list ? fmt::format("{}[{}]", arg->name, index) : std::string(arg->name);
}

std::string OutputNameInFunction(const OpNode& node, int position) {
  const auto [arg, index] = Locate(SignatureOf(*node.op).outputs, node.attrs, position);
  return fmt::format("{}:{}", arg->name, index);
}

DType DeclaredType(std::span<const ArgSpec> args, const AttrMap& attrs, int position) {
  const auto [arg, index] = Locate(args, attrs, position);
  return DeclaredType(*arg, attrs, index);
}

void SetDeclaredType(std::span<const ArgSpec> args, AttrMap& attrs, int position, DType dtype) {
  const auto [arg, index] = Locate(args, attrs, position);
  SetDeclaredType(*arg, attrs, index, dtype);
}

}  // namespace tensorctl
