#include "lib/formats/proto/structured_value.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/codecs/tensor_proto.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

enum StructuredValueField {
  kStringValue = 13,
  kBoolValue = 14,
  kTensorSpec = 33,
  kTypeSpec = 34,
  kBoundedTensorSpec = 35,
  kPythonList = 51,
  kPythonTuple = 52,
  kPythonDict = 53,
  kNamedTuple = 54,
};
enum TensorSpecField { kSpecName = 1, kSpecShape = 2 };
enum TypeSpecField { kFlatComponents = 4 };
enum ContainerField { kMember = 1, kNamedMember = 2 };

void AddLeaves(std::string_view value, const std::string& keys, int depth, std::vector<TensorLeaf>& leaves) {
  constexpr int kDeepest = 64;
  Require(depth <= kDeepest, "a function's arguments or results are nested more than {} deep", kDeepest);
  for (const WireField& field : WireFields(value)) {
    if (field.number == kTensorSpec || field.number == kBoundedTensorSpec) {
      leaves.push_back({keys, FindView(field.View(), kSpecName), DecodeShape(FindView(field.View(), kSpecShape))});
    } else if (field.number == kTypeSpec) {
      leaves.push_back({.keys = keys, .is_composite = true, .count = FindInt(field.View(), kFlatComponents)});
    }
  }
  const std::vector<std::pair<std::string_view, std::string_view>> members = MembersOf(value);
  for (size_t i = 0; i < members.size(); ++i) {
    // Only within a dictionary does a position become a part of the key.
    const std::string key =
        members[i].first.empty() && !keys.empty() ? std::to_string(i) : std::string(members[i].first);
    AddLeaves(members[i].second, keys.empty() ? key : fmt::format("{}/{}", keys, key), depth + 1, leaves);
  }
}

}  // namespace

std::vector<TensorLeaf> TensorLeavesOf(std::string_view value) {
  std::vector<TensorLeaf> leaves;
  AddLeaves(value, "", 0, leaves);
  return leaves;
}

std::vector<std::pair<std::string_view, std::string_view>> MembersOf(std::string_view value) {
  std::vector<std::pair<std::string_view, std::string_view>> members;
  for (const WireField& field : WireFields(value)) {
    if (field.number == kPythonList || field.number == kPythonTuple) {
      for (const std::string_view member : FindViews(field.View(), kMember)) members.emplace_back("", member);
    } else if (field.number == kPythonDict || field.number == kNamedTuple) {
      for (const std::string_view pair : FindViews(field.View(), field.number == kPythonDict ? kMember : kNamedMember))
        members.emplace_back(FindView(pair, kMapKey), FindView(pair, kMapValue));
      if (field.number == kPythonDict) std::ranges::sort(members);
    }
  }
  return members;
}

std::string_view PythonString(std::string_view value) { return FindView(value, kStringValue); }

bool IsPythonTrue(std::string_view value) { return FindInt(value, kBoolValue) != 0; }

}  // namespace tensorctl
