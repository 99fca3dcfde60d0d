#include "lib/convert/tracing_numbers.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>

#include "lib/analysis/node_index.h"
#include "lib/base/text.h"
#include "lib/convert/node_editor.h"

namespace tensorctl {
namespace {

using Renames = std::map<std::string, std::string, std::less<>>;

std::string WithoutDigits(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
  return text;
}

// "__inference_dense_1_layer_call_fn_#" and "lstm_while_body_#_frozen_#". A name that no tracing made stays as it is.
std::string StemOf(std::string_view function) {
  const bool is_traced = function.starts_with("__inference_") || function.starts_with("__forward_");
  const bool is_backward = function.find("__backward_") != std::string_view::npos;
  const std::vector<std::string_view> parts = SplitText(function, '_');
  const auto is_among = [&](size_t i, std::initializer_list<std::string_view> words) {
    return i < parts.size() && std::ranges::count(words, WithoutDigits(std::string(parts[i]))) > 0;
  };
  std::string stem;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool is_last = i + 1 == parts.size() || is_among(i + 1, {"frozen", "rewritten", "grad"});
    const bool is_of_body = i > 0 && is_among(i - 1, {"body", "cond", "true", "false", "branch", "grad", "frozen"});
    const bool is_traced_number = ParseInteger(parts[i]) && (is_backward || (is_last && (is_traced || is_of_body)));
    stem += fmt::format("{}{}", i > 0 ? "_" : "", is_traced_number ? "#" : parts[i]);
  }
  return stem;
}

// The order in which they were traced.
bool IsNumberedBefore(std::string_view a, std::string_view b) {
  return std::pair(a.size(), a) < std::pair(b.size(), b);
}

std::vector<std::string> CalleesOf(const Node& node) {
  std::vector<std::string> names = {node.op};
  ForEachCallee(node, [&](const std::string& name) { names.push_back(name); });
  return names;
}

// "key_value_init12/LookupTableImportV2"
std::vector<std::string> NumberedScopes(std::span<const Node> nodes) {
  std::set<std::string, decltype(&IsNumberedBefore)> scopes(IsNumberedBefore);
  for (const Node& node : nodes) {
    const std::string scope = node.name.substr(0, node.name.find('/'));
    if (scope.starts_with("key_value_init") && WithoutDigits(scope) == "key_value_init") scopes.insert(scope);
  }
  return {scopes.begin(), scopes.end()};
}

// Of the first part of a name or of an input.
void RenameStart(std::string& name, const Renames& renames, const char* ends) {
  const size_t start = IsControl(name) ? 1 : 0;
  const size_t length = std::min(name.find_first_of(ends), name.size()) - start;
  if (const auto found = renames.find(std::string_view(name).substr(start, length)); found != renames.end())
    name.replace(start, length, found->second);
}

void RenameCallees(Attr& attr, const Renames& renames) {
  if (const auto* function = attr.get_if<FunctionName>(); function != nullptr && renames.contains(function->name)) {
    attr = FunctionName{renames.at(function->name), function->attrs};
  } else if (const auto* list = attr.get_if<AttrList>();
             list != nullptr && !list->empty() && list->front().get_if<FunctionName>() != nullptr) {
    AttrList renamed = *list;
    for (Attr& item : renamed) RenameCallees(item, renames);
    attr = std::move(renamed);
  }
}

class Aligner {
 public:
  Aligner(const Graph& other, Graph& graph) : graph_(graph) {
    for (const Function& function : other.functions) theirs_[function.name] = &function;
    for (Function& function : graph.functions) ours_[function.name] = &function;
    AlignNodes(other.nodes, graph.nodes, nullptr);
    AlignPending();
  }

  void Finish() {
    PairUncalled();
    for (const auto& [name, function] : ours_) {
      if (taken_.contains(name)) functions_[name] = name + " (B)";
    }
    Rename(graph_.nodes);
    for (Function& function : graph_.functions) {
      Rename(function.nodes);
      if (functions_.contains(function.name)) function.name = functions_[function.name];
    }
  }

 private:
  void Pair(const std::string& their_name, const std::string& our_name) {
    if (!theirs_.contains(their_name) || !ours_.contains(our_name) || StemOf(their_name) != StemOf(our_name)) return;
    functions_[our_name] = their_name;
    taken_.insert(their_name);
    pending_.emplace_back(theirs_.extract(their_name).mapped(), ours_.extract(our_name).mapped());
  }

  void AlignPending() {
    while (!pending_.empty()) {
      const auto [theirs, ours] = pending_.back();
      pending_.pop_back();
      if (StemOf(ours->name) != ours->name) AlignArguments(*theirs, *ours);
      AlignNodes(theirs->nodes, ours->nodes, ours);
    }
  }

  // Only Python calls these. They pair up in the order of their numbers.
  void PairUncalled() {
    std::map<std::string, std::array<std::vector<std::string>, 2>> by_stem;
    for (const auto& [name, function] : theirs_) by_stem[StemOf(name)][0].push_back(name);
    for (const auto& [name, function] : ours_) by_stem[StemOf(name)][1].push_back(name);
    for (auto& [stem, sides] : by_stem) {
      std::erase_if(sides[0], [&](const std::string& name) { return !theirs_.contains(name); });
      std::erase_if(sides[1], [&](const std::string& name) { return !ours_.contains(name); });
      for (std::vector<std::string>& names : sides) std::ranges::sort(names, IsNumberedBefore);
      for (size_t i = 0; i < std::min(sides[0].size(), sides[1].size()); ++i) Pair(sides[0][i], sides[1][i]);
      AlignPending();
    }
  }

  // A captured tensor is named after its number: "dense_1234".
  static Renames AdoptNames(const std::vector<Function::Argument>& theirs, std::vector<Function::Argument>& ours) {
    Renames renames;
    for (size_t i = 0; i < ours.size() && ours.size() == theirs.size(); ++i) {
      if (WithoutDigits(ours[i].name) != WithoutDigits(theirs[i].name)) return {};
      renames[ours[i].name] = theirs[i].name;
    }
    for (Function::Argument& argument : ours) RenameStart(argument.name, renames, "");
    return renames;
  }

  static void AlignArguments(const Function& theirs, Function& ours) {
    const Renames inputs = AdoptNames(theirs.inputs, ours.inputs);
    const Renames outputs = AdoptNames(theirs.outputs, ours.outputs);
    for (Node& node : ours.nodes) {
      for (std::string& input : node.inputs) RenameStart(input, inputs, "");
    }
    std::map<std::string, std::string> returns;
    for (auto [output, tensor] : ours.returns) {
      RenameStart(tensor, inputs, "");
      returns[outputs.contains(output) ? outputs.at(output) : output] = tensor;
    }
    ours.returns = std::move(returns);
  }

  static void AlignScopes(std::span<const Node> theirs, std::vector<Node>& ours, Function* function) {
    const std::vector<std::string> their_scopes = NumberedScopes(theirs);
    const std::vector<std::string> our_scopes = NumberedScopes(ours);
    if (our_scopes.empty() || our_scopes.size() != their_scopes.size()) return;
    Renames renames;
    for (size_t i = 0; i < our_scopes.size(); ++i) renames[our_scopes[i]] = their_scopes[i];
    for (Node& node : ours) {
      RenameStart(node.name, renames, "/");
      for (std::string& input : node.inputs) RenameStart(input, renames, "/:");
    }
    if (function == nullptr) return;
    for (auto* tensors : {&function->returns, &function->control_returns}) {
      for (auto& [key, tensor] : *tensors) RenameStart(tensor, renames, "/:");
    }
  }

  // A table that was given no name gets a number, a UUID or the path that its file had.
  void PairTables(const Node& theirs, const Node& ours) {
    const auto* their_name = theirs.attrs.FindAs<std::string>("shared_name");
    const auto* our_name = ours.attrs.FindAs<std::string>("shared_name");
    if (their_name == nullptr || our_name == nullptr || our_name->empty() || their_name->empty()) return;
    const auto stem = [](const std::string& name) {
      if (name.starts_with("hash_table_")) return std::string("hash_table_");
      const std::string own = name.substr(0, name.find("_load_"));
      return WithoutDigits(own).empty() || WithoutDigits(own) == "table_" ? WithoutDigits(own) : own;
    };
    if (stem(*their_name) == stem(*our_name)) tables_.emplace(*our_name, *their_name);
  }

  void AlignNodes(std::span<const Node> theirs, std::vector<Node>& ours, Function* function) {
    AlignScopes(theirs, ours, function);
    const NodeIndex index(theirs);
    for (const Node& node : ours) {
      const Node* twin = index.Find(node.name);
      if (twin == nullptr) continue;
      if (MakesTable(node)) PairTables(*twin, node);
      const std::vector<std::string> their_callees = CalleesOf(*twin);
      const std::vector<std::string> our_callees = CalleesOf(node);
      for (size_t i = 0; i < std::min(their_callees.size(), our_callees.size()); ++i)
        Pair(their_callees[i], our_callees[i]);
    }
  }

  void Rename(std::vector<Node>& nodes) const {
    for (Node& node : nodes) {
      if (functions_.contains(node.op)) node.op = functions_.at(node.op);
      std::vector<AttrMap::Entry> attrs(node.attrs.begin(), node.attrs.end());
      for (auto& [name, attr] : attrs) {
        const auto* text = name == "shared_name" && MakesTable(node) ? attr.get_if<std::string>() : nullptr;
        if (text != nullptr && tables_.contains(*text)) attr = Attr(tables_.at(*text));
        RenameCallees(attr, functions_);
        node.attrs.Set(name, std::move(attr));
      }
    }
  }

  Graph& graph_;
  // Those that have no twin yet.
  std::map<std::string, const Function*> theirs_;
  std::map<std::string, Function*> ours_;
  std::vector<std::pair<const Function*, Function*>> pending_;
  std::set<std::string> taken_;  // Their names that have one.
  // From our names to theirs.
  Renames functions_;
  Renames tables_;
};

}  // namespace

void AdoptTracingNumbers(const Graph& other, Graph& graph) { Aligner(other, graph).Finish(); }

}  // namespace tensorctl
