// Reads the notation that op_def.h describes. A mistake in it is our own bug.
#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

using Kind = AttrSpec::Kind;

std::string_view Trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> SplitOutsideQuotes(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  bool quoted = false;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && text[i] == '\'') quoted = !quoted;
    if (i < text.size() && (quoted || text[i] != separator)) continue;
    const std::string_view part = Trim(text.substr(start, i - start));
    if (!part.empty()) parts.push_back(part);
    start = i + 1;
  }
  return parts;
}

// Takes what follows the first `separator` off `text`, and returns it.
std::optional<std::string_view> CutAfter(std::string_view& text, std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = Trim(text.substr(at + separator.size()));
  text = Trim(text.substr(0, at));
  return rest;
}

bool Unwrap(std::string_view& text, std::string_view opening) {
  if (!text.starts_with(opening)) return false;
  text = text.substr(opening.size(), text.size() - opening.size() - 1);
  return true;
}

[[noreturn]] void FailNotation(std::string_view text) {
  Fail(ErrorKind::kInternal, "cannot read \"{}\" in an op's signature", text);
}

DType DTypeNamed(std::string_view name) {
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) FailNotation(name);
  return *dtype;
}

DTypeSet DTypesNamed(std::string_view name) {
  constexpr std::pair<std::string_view, DTypeSet> kClasses[] = {
      {"floats", kFloats | kHalves}, {"complex", kComplexes},     {"ints", kInts},
      {"signed", kSignedInts},       {"unsigned", kUnsignedInts}, {"index", kIndexTypes},
      {"quantized", kQuantized},     {"real", kReals | kHalves},  {"number", kNumbers | kHalves | kQuantized}};
  for (const auto& [class_name, dtypes] : kClasses) {
    if (class_name == name) return dtypes;
  }
  return {DTypeNamed(name)};
}

Kind KindNamed(std::string_view name) {
  constexpr std::string_view kNames[] = {"string", "int", "float", "bool", "type", "shape", "tensor", "func"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) FailNotation(name);
  return static_cast<Kind>(found - kNames);
}

Attr ParseValue(Kind kind, std::string_view text) {
  if (kind == Kind::kString && Unwrap(text, "'")) return std::string(text);
  if (kind == Kind::kInt) return static_cast<int64_t>(std::stoll(std::string(text)));
  if (kind == Kind::kFloat) return std::stof(std::string(text));
  if (kind == Kind::kBool && (text == "true" || text == "false")) return text == "true";
  if (kind == Kind::kType) return text == "unknown" ? DType::kUnknown : DTypeNamed(text);
  if (kind == Kind::kShape && (text == "unknown" || text == "[]")) return text == "[]" ? Shape() : Shape::Unknown();
  FailNotation(text);
}

AttrSpec ParseAttr(std::string_view entry) {
  AttrSpec spec;
  std::string_view type = CutAfter(entry, ":").value_or("");
  spec.name = entry;
  std::optional<std::string_view> default_text = CutAfter(type, " = ");
  if (const auto minimum = CutAfter(type, ">=")) spec.minimum = std::stoll(std::string(*minimum));
  spec.is_list = Unwrap(type, "list(");
  if (Unwrap(type, "{")) {
    spec.kind = type.starts_with('\'') ? Kind::kString : Kind::kType;
    for (std::string_view choice : SplitOutsideQuotes(type, ',')) {
      if (Unwrap(choice, "'")) {
        spec.allowed_strings.emplace_back(choice);
      } else {
        spec.allowed_dtypes = spec.allowed_dtypes | DTypesNamed(choice);
      }
    }
  } else {
    spec.kind = KindNamed(type);
  }
  if (default_text && spec.is_list) {
    if (!Unwrap(*default_text, "[")) FailNotation(*default_text);
    AttrList list;
    for (std::string_view item : SplitOutsideQuotes(*default_text, ',')) list.push_back(ParseValue(spec.kind, item));
    spec.default_value = Attr(std::move(list));
  } else if (default_text) {
    spec.default_value = ParseValue(spec.kind, *default_text);
  }
  return spec;
}

std::vector<ArgSpec> ParseArgs(std::string_view text, std::vector<AttrSpec>& attrs, bool are_inputs) {
  std::vector<ArgSpec> args;
  for (std::string_view entry : SplitOutsideQuotes(text, ';')) {
    ArgSpec& arg = args.emplace_back();
    std::string_view type = CutAfter(entry, ":").value_or("");
    arg.name = entry;
    arg.is_ref = Unwrap(type, "Ref(");
    if (const auto element = CutAfter(type, "*")) {
      arg.number_attr = type;
      type = *element;
    }
    const auto attr = std::ranges::find(attrs, type, &AttrSpec::name);
    if (attr == attrs.end()) {
      arg.dtype = DTypeNamed(type);
      continue;
    }
    (attr->is_list ? arg.type_list_attr : arg.type_attr) = type;
    attr->follows_inputs = attr->follows_inputs || (are_inputs && !arg.is_ref);
  }
  return args;
}

OpSignature Parse(const OpDef& op) {
  OpSignature signature;
  for (std::string_view entry : SplitOutsideQuotes(op.attrs, ';')) signature.attrs.push_back(ParseAttr(entry));
  signature.inputs = ParseArgs(op.inputs, signature.attrs, true);
  signature.outputs = ParseArgs(op.outputs, signature.attrs, false);
  return signature;
}

}  // namespace

const OpSignature& SignatureOf(const OpDef& op) {
  static std::mutex mutex;
  static std::unordered_map<const OpDef*, OpSignature> parsed;
  const std::lock_guard lock(mutex);
  auto found = parsed.find(&op);
  if (found == parsed.end()) found = parsed.emplace(&op, Parse(op)).first;
  return found->second;
}

}  // namespace tensorctl
