// An OpDef's inputs, outputs and attrs, parsed, and the checks of a node against them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/core/context.h"

namespace tensorctl {

struct ArgSpec {
  std::string_view name;
  DType dtype = DType::kUnknown;  // When it is fixed.
  std::string_view type_attr;
  std::string_view type_list_attr;
  std::string_view number_attr;
  bool is_ref = false;
};

struct AttrSpec {
  enum class Kind { kString, kInt, kFloat, kBool, kType, kShape, kTensor, kFunction };

  std::string_view name;
  Kind kind = Kind::kString;
  bool is_list = false;
  DTypeSet allowed_dtypes;                   // Empty allows all.
  std::vector<std::string> allowed_strings;  // Likewise.
  std::optional<int64_t> minimum;            // Of an integer, or of a list's length.
  std::optional<Attr> default_value;
  bool follows_inputs = false;  // A type, or list of them, that the inputs' dtypes can supply.
};

struct OpSignature {
  std::vector<ArgSpec> inputs;
  std::vector<ArgSpec> outputs;
  std::vector<AttrSpec> attrs;
};

// Parsed on first use. Threads may call it.
const OpSignature& SignatureOf(const OpDef& op);

// Gives the node the attributes that it lacks, from defaults and from its number of inputs, and checks
// the rest. Types that follow from the inputs are left to BindTypes. Returns the names that the op does not have.
std::vector<std::string> CompleteAttrs(OpNode& node, int num_inputs);

// Checks the inputs' dtypes, fills in the type attributes that they supply, and returns the outputs'
// dtypes. An unknown input takes the dtype that the op needs.
std::vector<DType> BindTypes(OpNode& node, std::span<DType> inputs);

// These need the attributes that give the lengths of lists.
int CountArgs(std::span<const ArgSpec> args, const AttrMap& attrs);
std::optional<ArgRange> FindArg(std::span<const ArgSpec> args, const AttrMap& attrs, std::string_view name);
const ArgSpec& ArgAt(std::span<const ArgSpec> args, const AttrMap& attrs, int position);
std::string ArgName(std::span<const ArgSpec> args, const AttrMap& attrs, int position);
// How a function's body names an output, after the node: "output_name:index".
std::string OutputNameInFunction(const OpNode& node, int position);
// What the attributes say of one argument, which may be nothing. For a Ref, the dtype that it refers to.
DType DeclaredType(std::span<const ArgSpec> args, const AttrMap& attrs, int position);
// For an argument whose dtype an attribute gives.
void SetDeclaredType(std::span<const ArgSpec> args, AttrMap& attrs, int position, DType dtype);

}  // namespace tensorctl
