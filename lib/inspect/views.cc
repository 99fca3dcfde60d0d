#include "lib/inspect/views.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "lib/analysis/real_outputs.h"
#include "lib/base/cast.h"
#include "lib/base/text.h"
#include "lib/inspect/costs.h"
#include "lib/inspect/hints.h"
#include "lib/ops/registry.h"
#include "lib/validate/report.h"

namespace tensorctl {
namespace {

using Row = std::vector<std::string>;

// After an empty line. `alignments` has '<' or '>' for each column.
std::string Table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += alignments[i] == '<' ? fmt::format("  {:<{}}", row[i], widths[i])
                                   : fmt::format("  {:>{}}", row[i], widths[i]);
    text += PrintableLine(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return text;
}

std::string StringsJson(std::vector<std::string> texts) {
  for (std::string& text : texts) text = JsonString(text);
  return JsonList(texts);
}

std::string ShellWord(std::string_view word) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-./:=,@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_safe)) return std::string(word);
  std::string quoted = "'";
  for (char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

std::vector<std::string> UnusedPlaceholders(const Graph& graph, const Examination& examination) {
  std::set<std::string_view> used;
  for (const ExaminedTensor& input : examination.inputs) used.insert(TensorName::Parse(input.endpoint.tensor).node);
  std::vector<std::string> unused;
  for (const Node& node : graph.nodes) {
    if (IsPlaceholder(node) && !used.contains(node.name) && !IsHousekeeping(node) && node.name != "saver_filename")
      unused.push_back(node.name);
  }
  return unused;
}

std::string FlopsText(const Cost& cost) {
  if (cost.flops == 0) return cost.lacks_flops ? "?" : "";
  return CountText(cost.flops) + (cost.lacks_flops ? " + ?" : "");
}

JsonObject& AddCost(const Cost& cost, JsonObject& object) {
  return object.Add("parameters", std::to_string(cost.parameters))
      .Add("flops", cost.lacks_flops ? "null" : fmt::format("{:.0f}", cost.flops));
}

JsonObject TensorJson(std::string_view name, DType dtype, const Shape& shape) {
  JsonObject object;
  return object.AddString("name", name).AddString("dtype", ToString(dtype)).Add("shape", JsonShape(shape));
}

}  // namespace

void AddOverview(const Names& names, const Examination& examination, std::span<const std::string> flags,
                 Inspection& out) {
  const Model& model = names.model();
  const Cost cost = CostsByScope(examination, 0)[0].cost;
  const auto line = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) out.text += PrintableLine(fmt::format("  {:<10}  {}", label, value));
  };
  std::vector<std::string> keys(model.signatures.size());
  std::ranges::transform(model.signatures, keys.begin(), &Signature::key);
  out.text += PrintableLine(fmt::format("{}: {}", model.path, model.format));
  const int64_t functions = std::ssize(model.graph.functions);
  line("graph",
       Counted(std::ssize(model.graph.nodes), "node") + (functions > 0 ? ", " + Counted(functions, "function") : ""));
  line("parameters", CountText(static_cast<double>(cost.parameters)));
  line("FLOPs", FlopsText(cost));
  line("checkpoint", model.checkpoint ? model.checkpoint->path() : "");
  line("tags", JoinNames(model.tags));
  line("signatures", JoinNames(keys) + (keys.size() > 1 && names.signature() != nullptr
                                            ? fmt::format(" (shown: {})", names.signature()->key)
                                            : ""));
  const std::vector<std::string> unused = UnusedPlaceholders(model.graph, examination);
  line("not needed", JoinNames(unused, 6));
  line("features", JoinNames(FeatureNames(examination), 40));
  const std::vector<std::string> piped = PipelineInputs(names, examination);
  line("pipeline", piped.empty() ? "" : JoinNames(piped, 6) + " (datasets and queues are not run, so --feed these)");
  const std::vector<std::string> logits = LogitsBehind(names, examination);
  line("logits", logits.empty() ? "" : JoinNames(logits, 4) + " (an output is a loss; for predictions, --fetch this)");
  const auto errors = std::ranges::count(examination.findings, Severity::kError, &Finding::severity);
  line("errors", errors > 0 ? fmt::format("{}, which validate lists", errors) : "");
  out.text += '\n' + TensorsText(examination.inputs, examination.outputs);

  std::string command = "tensorctl run " + ShellWord(model.path);
  for (const std::string& flag : flags) command += ' ' + ShellWord(flag);
  for (size_t i = 0; i < examination.inputs.size(); ++i) command += " --feed " + ShellWord(ExampleFeed(examination, i));
  if (!examination.outputs.empty()) out.text += '\n' + PrintableLine("  " + command);

  out.json.AddString("format", model.format)
      .Add("nodes", std::to_string(model.graph.nodes.size()))
      .Add("functions", std::to_string(functions));
  AddCost(cost, out.json).Add("checkpoint", model.checkpoint ? JsonString(model.checkpoint->path()) : "null");
  out.json.Add("unused_placeholders", StringsJson(unused))
      .Add("tags", StringsJson(model.tags))
      .Add("signatures", StringsJson(keys));
  out.json.Add("inputs", TensorsJson(examination.inputs))
      .Add("outputs", TensorsJson(examination.outputs))
      .AddString("command", command);
}

void AddScopes(const Examination& examination, int depth, Inspection& out) {
  std::vector<Row> rows{{"scope", "nodes", "parameters", "FLOPs"}};
  std::vector<std::string> items;
  for (const auto& [scope, level, cost] : CostsByScope(examination, depth)) {
    if (cost.nodes == 1 && cost.parameters == 0 && FlopsText(cost).empty()) continue;
    rows.push_back({level == 0 ? "(all)" : std::string(2 * level, ' ') + scope.substr(scope.rfind('/') + 1),
                    std::to_string(cost.nodes),
                    cost.parameters > 0 ? CountText(static_cast<double>(cost.parameters)) : "", FlopsText(cost)});
    JsonObject item;
    items.push_back(AddCost(cost, item.AddString("scope", scope).Add("nodes", std::to_string(cost.nodes))).Text());
  }
  out.text += Table(rows, "<>>>");
  out.json.Add("scopes", JsonList(items));
}

void AddOpCounts(const Graph& graph, Inspection& out) {
  std::map<std::string, int64_t> counts;
  for (const Node& node : graph.nodes) ++counts[node.op];
  for (const Function& function : graph.functions) {
    for (const Node& node : function.nodes) ++counts[node.op];
  }
  for (const Function& function : graph.functions) counts.erase(function.name);
  std::vector<std::pair<std::string, int64_t>> ordered(counts.begin(), counts.end());
  std::ranges::stable_sort(ordered, std::greater(), &std::pair<std::string, int64_t>::second);
  std::vector<Row> rows{{"op", "nodes"}};
  std::vector<std::string> items;
  for (const auto& [op, count] : ordered) {
    const bool is_supported = FindOp(op) != nullptr;
    rows.push_back({op, std::to_string(count), is_supported ? "" : "not supported"});
    items.push_back(
        JsonObject().AddString("op", op).Add("nodes", std::to_string(count)).AddBool("supported", is_supported).Text());
  }
  out.text += Table(rows, "<><");
  out.json.Add("ops", JsonList(items));
}

void AddNode(const Names& names, const Examination& examination, const Node& node, Inspection& out) {
  std::vector<Row> rows{{"node", node.name}, {"op", node.op}};
  if (!node.device.empty()) rows.push_back({"device", node.device});
  const auto known = [&](const TensorName& name) -> const TensorInfo* {
    const auto found = std::ranges::find(examination.flow.nodes, name.node, &FlowNode::name);
    const bool has_it =
        found != examination.flow.nodes.end() && name.output >= 0 && name.output < std::ssize(found->outputs);
    if (!has_it) return nullptr;
    const TensorInfo& info = found->outputs[name.output];
    return info.dtype == DType::kResource && info.held ? &info.held->item : &info;
  };
  const auto describe = [&](const char* role, const TensorName& name, std::vector<std::string>& items) {
    const TensorInfo* info = known(name);
    rows.push_back({role, ToString(name) + (info != nullptr ? fmt::format("  {} {}", info->dtype, info->shape) : "")});
    items.push_back(TensorJson(ToString(name), info != nullptr ? info->dtype : DType::kUnknown,
                               info != nullptr ? info->shape : Shape::Unknown())
                        .Text());
  };
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const std::string& input : node.inputs) describe("input", TensorName::Parse(input), inputs);
  for (int i = 0; known({node.name, i}) != nullptr; ++i) describe("output", {node.name, i}, outputs);
  JsonObject attrs;
  for (const auto& [name, value] : node.attrs) {
    rows.push_back({"attribute", fmt::format("{} = {}", name, ToString(value))});
    attrs.AddString(name, ToString(value));
  }
  std::vector<std::string> users;
  for (const Node& other : names.model().graph.nodes) {
    if (std::ranges::any_of(other.inputs,
                            [&](const std::string& input) { return TensorName::Parse(input).node == node.name; }))
      users.push_back(other.name);
  }
  if (!users.empty()) rows.push_back({"used by", JoinNames(users)});
  out.text += Table(rows, "<<");
  JsonObject object;
  object.AddString("name", node.name)
      .AddString("op", node.op)
      .AddString("device", node.device)
      .Add("inputs", JsonList(inputs));
  out.json.Add(
      "node",
      object.Add("outputs", JsonList(outputs)).Add("attrs", attrs.Text()).Add("used_by", StringsJson(users)).Text());
}

void AddVariables(const Checkpoint* checkpoint, const Graph& graph, Inspection& out) {
  Checkpoint::Entries declared;
  for (const Node& node : graph.nodes) {
    const DType* dtype = node.attrs.FindAs<DType>("dtype");
    const Shape* shape = node.attrs.FindAs<Shape>("shape");
    if (Is(node, OpRole::kVariable) && dtype != nullptr && shape != nullptr)
      declared.emplace(node.name, Checkpoint::Entry{*dtype, *shape});
  }
  std::vector<Row> rows{{"variable", "dtype", "shape"}};
  std::vector<std::string> items;
  for (const auto& [name, entry] : checkpoint != nullptr ? checkpoint->entries() : declared) {
    rows.push_back({name, ToString(entry.dtype), ToString(entry.shape)});
    items.push_back(TensorJson(name, entry.dtype, entry.shape).Text());
  }
  out.text += items.empty() ? "\n  It has no variables.\n" : Table(rows, "<<<");
  out.json.Add("variables", JsonList(items));
}

void AddTensorSummaries(std::span<const TensorSource> tensors, Inspection& out) {
  std::vector<Row> rows{{"tensor", "dtype", "shape", "min", "mean", "max", "not finite"}};
  std::vector<std::string> items;
  for (const TensorSource& source : tensors) {
    const Tensor tensor = source.read(DType::kUnknown);
    Row& row = rows.emplace_back(Row{source.name, ToString(tensor.dtype()), ToString(tensor.shape())});
    JsonObject item = TensorJson(source.name, tensor.dtype(), tensor.shape());
    if ((kReals | kHalves | kBools).contains(tensor.dtype()) && tensor.size() > 0) {
      const Tensor wide = Cast(tensor, DType::kFloat64);
      double least = std::nan("");
      double greatest = least;
      double sum = 0;
      int64_t finite = 0;
      for (double value : wide.values<double>()) {
        if (!std::isfinite(value)) continue;
        least = std::fmin(least, value);
        greatest = std::fmax(greatest, value);
        sum += value;
        ++finite;
      }
      for (const auto& [key, value] : {std::pair("min", least), std::pair("mean", sum / static_cast<double>(finite)),
                                       std::pair("max", greatest)}) {
        row.push_back(finite > 0 ? fmt::format("{:.6g}", value) : "");
        item.AddNumber(key, value);
      }
      row.push_back(std::to_string(tensor.size() - finite));
      item.Add("not_finite", row.back());
    }
    items.push_back(item.Text());
  }
  out.text += Table(rows, "<<<>>>>");
  out.json.Add("tensors", JsonList(items));
}

}  // namespace tensorctl
