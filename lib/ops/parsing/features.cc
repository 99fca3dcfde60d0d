// The six parsing ops say the same things in different places: a key may be an attribute, a list of inputs
// or one vector, and the names of a SequenceExample's arguments have prefixes.
#include "lib/ops/parsing/features.h"

#include <algorithm>

#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

std::optional<ArgRange> FindInput(const NodeContext& c, const std::string& name) {
  return FindArg(SignatureOf(c.op()).inputs, c.attrs(), name);
}
std::optional<ArgRange> FindOutput(const NodeContext& c, const std::string& name) {
  return FindArg(SignatureOf(c.op()).outputs, c.attrs(), name);
}

// The features of one form under one prefix.
struct Group {
  std::string prefix;
  FeatureSpec::Form form;

  bool is_list() const { return prefix == "feature_list_"; }
  std::string Name(std::string_view part) const {
    constexpr std::string_view kForms[] = {"sparse", "dense", "ragged"};
    return fmt::format("{}{}_{}", prefix, kForms[form], part);
  }
  std::vector<std::string_view> OutputParts() const {
    if (form == FeatureSpec::kSparse) return {"indices", "values", "shapes"};
    if (form == FeatureSpec::kDense) return {"values", "lengths"};
    return {"values", "row_splits", "outer_splits", "inner_splits"};
  }
};

std::vector<Group> GroupsOf(const NodeContext& c) {
  std::vector<Group> groups;
  for (const char* prefix : {"", "context_", "feature_list_"}) {
    for (const auto form : {FeatureSpec::kSparse, FeatureSpec::kDense, FeatureSpec::kRagged}) {
      if (Group group{prefix, form}; FindOutput(c, group.Name("values"))) groups.push_back(std::move(group));
    }
  }
  return groups;
}

std::vector<FeatureSpec> Describe(const NodeContext& c, const Group& group) {
  const ArgRange values = c.OutputsNamed(group.Name("values"));
  const auto require_count = [&](std::string_view part, int64_t count) {
    if (count != values.count)
      Fail("it has {} {}, but {} {}", values.count, group.Name("values"), count, group.Name(part));
  };
  std::vector<FeatureSpec> specs(values.count);
  for (int i = 0; i < values.count; ++i) {
    specs[i] = {group.form, group.is_list(), DeclaredType(SignatureOf(c.op()).outputs, c.attrs(), values.begin + i)};
  }
  for (const std::string_view part : group.OutputParts()) {
    const std::optional<ArgRange> outputs = FindOutput(c, group.Name(part));
    if (!outputs) continue;
    require_count(part, outputs->count);
    for (int i = 0; i < values.count; ++i) specs[i].outputs.push_back(outputs->begin + i);
  }
  if (group.form != FeatureSpec::kDense) return specs;
  const std::vector<Shape> shapes = c.attrs().Shapes(group.Name("shapes"));
  require_count("shapes", std::ssize(shapes));
  const int first_default = FindInput(c, group.Name("defaults")).value_or(ArgRange()).begin;
  for (int i = 0; i < values.count; ++i) {
    const bool may_vary = !group.is_list() && shapes[i].rank() > 0;
    Require(shapes[i].Slice(may_vary ? 1 : 0).is_known(), "{}[{}] is {}, but must be known", group.Name("shapes"), i,
            shapes[i]);
    specs[i].shape = shapes[i];
    specs[i].default_input = first_default + i;
  }
  return specs;
}

std::vector<std::string> StringsNamed(const PrepareContext& c, const std::string& name) {
  const std::optional<ArgRange> inputs = FindInput(c, name);
  if (!inputs) return c.attrs().Strings(name);
  std::vector<std::string> strings;
  for (int i = inputs->begin; i < inputs->begin + inputs->count; ++i) {
    const auto more = c.value(i).values<std::string>();
    strings.insert(strings.end(), more.begin(), more.end());
  }
  return strings;
}

// The last version has a flag for each list, and the others name the lists.
void MarkOptionalLists(const PrepareContext& c, std::vector<FeatureSpec>& specs) {
  const std::string name = "feature_list_dense_missing_assumed_empty";
  if (const std::optional<ArgRange> input = FindInput(c, name); input && c.dtype(input->begin) == DType::kBool) {
    const auto flags = c.value(input->begin).values<bool>();
    Require(flags.size() == specs.size(), "{} has {} values for {} lists", name, flags.size(), specs.size());
    for (size_t i = 0; i < specs.size(); ++i) specs[i].may_be_missing = flags[i];
    return;
  }
  const std::vector<std::string> keys = StringsNamed(c, name);
  for (FeatureSpec& spec : specs) spec.may_be_missing = std::ranges::count(keys, spec.key) > 0;
}

}  // namespace

std::vector<FeatureSpec> DescribeFeatures(const NodeContext& c) {
  std::vector<FeatureSpec> all;
  for (const Group& group : GroupsOf(c)) std::ranges::move(Describe(c, group), std::back_inserter(all));
  return all;
}

std::vector<FeatureSpec> NamedFeatures(const PrepareContext& c) {
  std::vector<FeatureSpec> all;
  for (const Group& group : GroupsOf(c)) {
    std::vector<FeatureSpec> specs = Describe(c, group);
    const std::vector<std::string> keys = StringsNamed(c, group.Name("keys"));
    Require(keys.size() == specs.size(), "it has {} {} for {} features", keys.size(), group.Name("keys"), specs.size());
    for (size_t i = 0; i < keys.size(); ++i) specs[i].key = keys[i];
    if (group.is_list() && group.form == FeatureSpec::kDense) MarkOptionalLists(c, specs);
    std::ranges::move(specs, std::back_inserter(all));
  }
  return all;
}

}  // namespace tensorctl
