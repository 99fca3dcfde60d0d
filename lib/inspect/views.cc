#include "lib/inspect/views.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "lib/analysis/layers.h"
#include "lib/analysis/real_outputs.h"
#include "lib/base/text.h"
#include "lib/base/value_range.h"
#include "lib/inspect/hints.h"
#include "lib/ops/registry.h"
#include "lib/validate/report.h"

namespace tensorctl {
namespace {

std::string ShellWord(std::string_view word) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-./:=,@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_safe)) return std::string(word);
  if (Printable(word) != word) {  // Only this kind of quote can spell a control character.
    std::string escaped;
    for (const char c : word) escaped.append(c == '\'' || c == '\\' ? 1 : 0, '\\') += c;
    return "$'" + Printable(escaped) + '\'';
  }
  std::string quoted = "'";
  for (char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

std::vector<std::string> UnusedPlaceholders(const Model& model, const Examination& examination) {
  std::set<std::string_view> used;
  for (const ExaminedTensor& input : examination.inputs) used.insert(TensorName::Parse(input.endpoint.tensor).node);
  std::vector<std::string> unused;
  for (const Node& node : model.graph.nodes) {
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

// As Keras's summary has them, with the shapes that this flow gives them.
void AddListedLayers(const Model& model, const Flow& flow, std::span<const Cost> costs, Inspection& out) {
  const Layers layers(flow, model.layers);
  std::map<std::string, const TensorInfo*> infos;
  for (int node = 0; node < std::ssize(flow.nodes); ++node) {
    for (int k = 0; k < std::ssize(flow.nodes[node].outputs); ++k)
      infos[TensorNameOf(flow, {node, k})] = &flow.info({node, k});
  }
  std::vector<TableRow> rows{
      {"layer (--fetch takes its name)", "type", "output", "parameters", "FLOPs", "connected to"}};
  std::vector<std::string> items;
  int64_t total = 0;
  bool is_chain = true;
  for (const ListedLayer& listed : model.layers) {
    const int index = layers.IndexOf(listed.name);
    if (index < 0 || layers.all()[index].name != listed.name) continue;
    Cost cost;
    for (const int node : layers.all()[index].nodes) cost += costs[node];
    cost.parameters = listed.parameters;
    total += listed.parameters;
    std::vector<std::string> shapes;
    std::vector<std::string> outputs;
    for (const std::string& tensor : listed.outputs) {
      if (!infos.contains(tensor)) continue;
      shapes.push_back(fmt::format("{} {}", infos[tensor]->dtype, infos[tensor]->shape));
      outputs.push_back(TensorJson(tensor, infos[tensor]->dtype, infos[tensor]->shape).Text());
    }
    is_chain = is_chain && (items.empty() || listed.inputs == std::vector{rows.back()[0]});
    rows.push_back({listed.name, listed.type, JoinNames(shapes, 3), std::to_string(cost.parameters), FlopsText(cost),
                    JoinNames(listed.inputs, 4)});
    JsonObject item;
    item.AddString("name", listed.name).AddString("type", listed.type).Add("outputs", JsonList(outputs));
    items.push_back(AddCost(cost, item.Add("inputs", StringsJson(listed.inputs))).Text());
  }
  rows.push_back({"(all)", "", "", std::to_string(total), "", ""});
  for (TableRow& row : rows) row.resize(row.size() - (is_chain ? 1 : 0));
  out.text += TableText(rows, "<<<>><");
  out.json.Add("layers", JsonList(items));
}

}  // namespace

void AddOverview(const Names& names, const Examination& examination, std::span<const Cost> costs,
                 std::span<const std::string> flags, Inspection& out) {
  const Model& model = names.model();
  const Cost cost = CostsByScope(examination.flow, costs, 0)[0].cost;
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
  line("functions", model.functions.empty() ? "" : JoinNames(model.functions) + " (--signature picks one)");
  const std::vector<std::string> unused = UnusedPlaceholders(model, examination);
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
  std::set<std::string> files;
  for (size_t i = 0; i < examination.inputs.size(); ++i) {
    const std::string feed = ExampleFeed(examination, i, files);
    command += (feed.starts_with('-') ? " --feed=" : " --feed ") + ShellWord(feed);
  }
  if (!examination.outputs.empty()) out.text += '\n' + PrintableLine("  " + command);

  out.json.AddString("format", model.format)
      .Add("nodes", std::to_string(model.graph.nodes.size()))
      .Add("functions", std::to_string(functions));
  AddCost(cost, out.json).Add("checkpoint", model.checkpoint ? JsonString(model.checkpoint->path()) : "null");
  out.json.Add("unused_placeholders", StringsJson(unused))
      .Add("tags", StringsJson(model.tags))
      .Add("signatures", StringsJson(keys))
      .Add("saved_functions", StringsJson(model.functions));
  out.json.Add("inputs", TensorsJson(examination.inputs))
      .Add("outputs", TensorsJson(examination.outputs))
      .AddString("command", command);
}

void AddLayers(const Model& model, const Flow& flow, std::span<const Cost> costs, Inspection& out) {
  if (!model.layers.empty()) return AddListedLayers(model, flow, costs, out);
  const Layers layers(flow);
  const std::vector<std::vector<Port>> results = ResultsOf(flow, layers.all());
  std::vector<TableRow> rows{{"layer (--fetch takes its name)", "output", "parameters", "FLOPs"}};
  std::vector<std::string> items;
  for (const Layer& layer : layers.all()) {
    Cost cost;
    for (const int node : layer.nodes) cost += costs[node];
    cost.parameters = layer.parameters;
    std::vector<std::string> shapes;
    std::vector<std::string> outputs;
    for (const Port port : results[items.size()]) {
      const TensorInfo& info = flow.info(port);
      shapes.push_back(fmt::format("{} {}", info.dtype, info.shape));
      outputs.push_back(TensorJson(TensorNameOf(flow, port), info.dtype, info.shape).Text());
    }
    rows.push_back({layer.name, JoinNames(shapes, 3), cost.parameters > 0 ? std::to_string(cost.parameters) : "",
                    FlopsText(cost)});
    JsonObject item;
    items.push_back(AddCost(cost, item.AddString("name", layer.name).Add("outputs", JsonList(outputs))).Text());
  }
  if (!items.empty()) out.text += TableText(rows, "<<>>");
  out.json.Add("layers", JsonList(items));
}

void AddScopes(const Flow& flow, std::span<const Cost> costs, int depth, Inspection& out) {
  std::vector<TableRow> rows{{"scope", "nodes", "parameters", "FLOPs"}};
  std::vector<std::string> items;
  for (const auto& [scope, level, cost] : CostsByScope(flow, costs, depth)) {
    if (cost.nodes == 1 && cost.parameters == 0 && FlopsText(cost).empty()) continue;
    rows.push_back({level == 0 ? "(all)" : std::string(2 * level, ' ') + scope.substr(scope.rfind('/') + 1),
                    std::to_string(cost.nodes),
                    cost.parameters > 0 ? CountText(static_cast<double>(cost.parameters)) : "", FlopsText(cost)});
    JsonObject item;
    items.push_back(AddCost(cost, item.AddString("scope", scope).Add("nodes", std::to_string(cost.nodes))).Text());
  }
  out.text += TableText(rows, "<>>>");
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
  std::vector<TableRow> rows{{"op", "nodes"}};
  std::vector<std::string> items;
  for (const auto& [op, count] : ordered) {
    const bool is_supported = FindOp(op) != nullptr;
    rows.push_back({op, std::to_string(count), is_supported ? "" : "not supported"});
    items.push_back(
        JsonObject().AddString("op", op).Add("nodes", std::to_string(count)).AddBool("supported", is_supported).Text());
  }
  out.text += TableText(rows, "<><");
  out.json.Add("ops", JsonList(items));
}

void AddVariables(const Model& model, Inspection& out) {
  Checkpoint::Entries declared;
  const std::set<std::string_view> weights(model.weights.begin(), model.weights.end());
  for (const Node& node : model.graph.nodes) {
    if (weights.contains(node.name)) {
      const Constant& value = node.attrs.ConstantValue("value");
      declared.emplace(node.name, Checkpoint::Entry{value.dtype, value.shape});
    }
    const DType* dtype = node.attrs.FindAs<DType>("dtype");
    const Shape* shape = node.attrs.FindAs<Shape>("shape");
    if (Is(node, OpRole::kVariable) && dtype != nullptr && shape != nullptr)
      declared.emplace(node.name, Checkpoint::Entry{*dtype, *shape});
  }
  std::map<std::string_view, const SavedVariable*> saved;
  for (const SavedVariable& variable : model.variables)
    saved[model.checkpoint ? variable.key : variable.nodes.back()] = &variable;
  std::vector<TableRow> rows{
      {"variable", "dtype", "shape", saved.empty() || !model.checkpoint ? "" : "key in the checkpoint"}};
  std::vector<std::string> items;
  for (const auto& [key, entry] : model.checkpoint ? model.checkpoint->entries() : declared) {
    const SavedVariable* variable = saved.contains(key) ? saved[key] : nullptr;
    const bool is_copy = variable != nullptr && variable->is_copy;
    const std::string& name = variable != nullptr ? variable->name : key;
    if (!is_copy)
      rows.push_back({name, ToString(entry.dtype), ToString(entry.shape), name != key && model.checkpoint ? key : ""});
    items.push_back(
        TensorJson(key, entry.dtype, entry.shape).AddString("variable", name).AddBool("is_copy", is_copy).Text());
  }
  if (!saved.empty()) std::sort(rows.begin() + 1, rows.end());
  out.text += items.empty() ? "\n  It has no variables.\n" : TableText(rows, "<<<<");
  if (const auto copies = std::ssize(items) + 1 - std::ssize(rows); copies > 0)
    out.text += fmt::format("  The checkpoint has a second copy of {} of them, which is not used.\n", copies);
  out.json.Add("variables", JsonList(items));
}

void AddTensorSummaries(std::span<const TensorSource> tensors, Inspection& out) {
  std::vector<TableRow> rows{{"tensor", "dtype", "shape", "min", "mean", "max", "not finite"}};
  std::vector<std::string> items;
  for (const TensorSource& source : tensors) {
    const Tensor tensor = source.read(DType::kUnknown);
    TableRow& row = rows.emplace_back(TableRow{source.name, ToString(tensor.dtype()), ToString(tensor.shape())});
    JsonObject item = TensorJson(source.name, tensor.dtype(), tensor.shape());
    if ((kReals | kHalves | kBools).contains(tensor.dtype()) && tensor.size() > 0) {
      const ValueRange range = RangeOf(tensor);
      const int64_t finite = range.finite;
      for (const auto& [key, value] :
           {std::pair("min", range.least), std::pair("mean", range.sum / static_cast<double>(finite)),
            std::pair("max", range.greatest)}) {
        row.push_back(finite > 0 ? fmt::format("{:.6g}", value) : "");
        item.AddNumber(key, value);
      }
      row.push_back(std::to_string(tensor.size() - finite));
      item.Add("not_finite", row.back());
    }
    items.push_back(item.Text());
  }
  out.text += TableText(rows, "<<<>>>>");
  out.json.Add("tensors", JsonList(items));
}

}  // namespace tensorctl
