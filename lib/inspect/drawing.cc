#include "lib/inspect/drawing.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "lib/analysis/layers.h"
#include "lib/analysis/parameters.h"
#include "lib/base/text.h"
#include "lib/inspect/costs.h"
#include "lib/ops/category.h"
#include "lib/ops/handles.h"

namespace tensorctl {
namespace {

constexpr size_t kManyBoxes = 40;  // About a page.

// A box has the colour of the op that tells most of it.
std::string_view FillOf(OpCategory category) {
  switch (category) {
    case OpCategory::kControl:
      return "#e9dff5";
    case OpCategory::kConvolution:
      return "#d6e6f7";
    case OpCategory::kMatMul:
      return "#d9efdc";
    case OpCategory::kResampling:
      return "#fde9cf";
    case OpCategory::kMinorLayer:
      return "#fdf6d3";
    default:
      return "#f3f4f6";
  }
}

// For an HTML-like label, in which DOT's backslash sequences are expanded too.
std::string Escaped(std::string_view text) {
  constexpr size_t kLongest = 56;
  const std::string shown =
      text.size() > kLongest ? "..." + std::string(text.substr(text.size() - kLongest)) : std::string(text);
  std::string escaped;
  for (char c : Printable(shown)) {
    const bool is_special = c == '&' || c == '<' || c == '>' || c == '"';
    escaped += is_special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(c == '\\' ? 2 : 1, c);
  }
  return escaped.empty() ? " " : escaped;
}

std::string ShapeLabel(const Shape& shape) {
  std::string text = shape.rank() == 0 ? "scalar" : "";
  for (int64_t dim : shape.dims()) text += (text.empty() ? "" : "×") + (dim == kUnknownDim ? "?" : std::to_string(dim));
  return text;
}

std::string Label(std::string_view title, const std::vector<std::string>& details) {
  std::string label = "<B>" + Escaped(title) + "</B>";
  for (const std::string& detail : details)
    label += fmt::format(R"(<BR/><FONT POINT-SIZE="9" COLOR="#4b5563">{}</FONT>)", detail);
  return '<' + label + '>';
}

class Drawing {
 public:
  Drawing(const Examination& examination, std::span<const ListedLayer> listed)
      : examination_(examination), flow_(examination.flow), layers_(flow_, listed), is_drawn_(flow_.nodes.size()) {
    // Weights and shape arithmetic are not drawn.
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      const FlowNode& node = flow_.nodes[i];
      const bool is_fed =
          node.Is(ops::kInput) || std::ranges::any_of(node.inputs, [&](Port port) { return is_drawn_[port.node]; });
      const bool reads_shape = node.Is(ops::kShape, ops::kSize, ops::kRank);
      is_drawn_[i] = flow_.inputs.empty() ? !node.inputs.empty() : is_fed && !reads_shape && !node.is_dead;
      paths_.push_back(has_layers() ? layers_.ShortPath(node.name) : node.name);
    }
    parameters_ = ParametersByUser(flow_, is_drawn_);
    for (Port port : flow_.outputs) is_drawn_[port.node] = true;
    std::vector<bool> leads_out(flow_.nodes.size());
    for (Port port : flow_.outputs) leads_out[port.node] = true;
    for (size_t i = flow_.nodes.size(); i-- > 0;) {
      is_drawn_[i] = is_drawn_[i] && (leads_out[i] || flow_.nodes[i].Is(ops::kInput));
      for (Port port : flow_.nodes[i].inputs) leads_out[port.node] = leads_out[port.node] || is_drawn_[i];
    }
  }

  bool has_layers() const { return !layers_.all().empty(); }

  // The deepest that fits a page, unless that one shows next to nothing.
  int PickDepth() {
    constexpr size_t kFewBoxes = 4;

    constexpr int kDeepest = 12;
    int depth = 1;
    for (size_t count = Fold(depth); depth < kDeepest; ++depth) {
      const size_t next = Fold(depth + 1);
      const bool shows_every_op = next * 10 > static_cast<size_t>(std::ranges::count(is_drawn_, true)) * 7;
      if (count > kFewBoxes + flow_.inputs.size() && (next > kManyBoxes || shows_every_op)) break;
      count = next;
    }
    return depth;
  }

  std::string Text(int depth, bool may_absorb) {
    if (Fold(depth) > kManyBoxes && may_absorb) AbsorbMinorBoxes();
    std::string dot =
        "digraph model {\n"
        "  graph [fontname=Helvetica, fontsize=10, nodesep=0.3, ranksep=0.25, pad=0.2, newrank=true];\n"
        "  node [fontname=Helvetica, fontsize=11, shape=box, style=\"rounded,filled\", color=\"#9ca3af\", "
        "margin=\"0.18,0.07\"];\n"
        "  edge [fontname=Helvetica, fontsize=9, fontcolor=\"#4b5563\", color=\"#6b7280\", arrowsize=0.6];\n";
    dot += BoxesText();
    dot += EdgesText();
    return dot + "}\n";
  }

 private:
  struct Box {
    std::string_view name;
    std::vector<int> nodes;
  };

  // Returns the number of boxes. An input is always a box of its own.
  size_t Fold(int depth) {
    boxes_.clear();
    box_of_.assign(flow_.nodes.size(), -1);
    for (int input : flow_.inputs) {
      box_of_[input] = static_cast<int>(boxes_.size());
      boxes_.push_back({"", {input}});
    }
    std::unordered_map<std::string_view, int> by_name;
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      const FlowNode& node = flow_.nodes[i];
      if (!is_drawn_[i] || box_of_[i] >= 0) continue;
      if (node.Is(ops::kIdentity) && !node.inputs.empty() && box_of_[node.inputs[0].node] >= 0) {
        boxes_[box_of_[i] = box_of_[node.inputs[0].node]].nodes.push_back(i);
        continue;
      }
      const auto [entry, is_new] = by_name.emplace(LeadingScopes(paths_[i], depth), boxes_.size());
      if (is_new) boxes_.push_back({entry->first});
      boxes_[box_of_[i] = entry->second].nodes.push_back(i);
    }
    return boxes_.size();
  }

  // For graphs with few scopes: a bias, a norm or an activation joins the one box that feeds it, and leaves its own
  // empty.
  void AbsorbMinorBoxes() {
    for (int number = static_cast<int>(flow_.inputs.size()); number < std::ssize(boxes_); ++number) {
      std::vector<int>& nodes = boxes_[number].nodes;
      std::set<int> sources;
      bool is_minor = true;
      for (int i : nodes) {
        const FlowNode& node = flow_.nodes[i];
        is_minor = is_minor && CategoryOf(node.op_name) >= OpCategory::kMinorLayer && !node.outputs.empty();
        for (Port port : node.inputs) {
          if (box_of_[port.node] < 0 || box_of_[port.node] == number) continue;
          sources.insert(box_of_[port.node]);
          is_minor = is_minor && flow_.info(port).shape == node.outputs[0].shape;
        }
      }
      if (!is_minor || sources.size() != 1 || *sources.begin() < std::ssize(flow_.inputs)) continue;
      std::vector<int>& host = boxes_[*sources.begin()].nodes;
      for (int i : std::exchange(nodes, {})) {
        box_of_[i] = *sources.begin();
        host.push_back(i);
      }
    }
  }

  static std::string EndpointText(const std::string& id, const ExaminedTensor& tensor) {
    const std::string detail = fmt::format("{} {}", tensor.info.dtype, ShapeLabel(tensor.info.shape));
    return fmt::format("  {} [label={}, fillcolor=white, color=\"#111827\", penwidth=1.6];\n", id,
                       Label(tensor.endpoint.name, {detail}));
  }

  std::string BoxText(size_t number, std::string_view title) const {
    constexpr size_t kMostOps = 3;
    int64_t parameters = 0;
    std::vector<std::pair<std::string_view, int>> counts;
    for (int i : boxes_[number].nodes) {
      parameters += parameters_[i];
      const std::string& op = flow_.nodes[i].op_name;
      if (flow_.nodes[i].Is(ops::kIdentity) && !counts.empty()) continue;
      auto found = std::ranges::find_if(counts, [&](const auto& count) { return count.first == op; });
      ++(found != counts.end() ? *found : counts.emplace_back(op, 0)).second;
    }
    std::ranges::stable_sort(counts, {}, [](const auto& count) { return CategoryOf(count.first); });
    std::string summary;
    for (size_t i = 0; i < std::min(counts.size(), kMostOps); ++i) {
      summary += (i > 0 ? ", " : "") + Escaped(counts[i].first) +
                 (counts[i].second > 1 ? fmt::format(" ×{}", counts[i].second) : "");
    }
    std::vector<std::string> details;
    if (summary != title) details.push_back(summary + (counts.size() > kMostOps ? ", …" : ""));
    if (parameters > 0) details.push_back(CountText(static_cast<double>(parameters)) + " parameters");
    return fmt::format("  n{} [label={}, fillcolor=\"{}\"];\n", number, Label(title, details),
                       FillOf(CategoryOf(counts[0].first)));
  }

  // Boxes of one scope share a frame.
  std::string BoxesText() const {
    std::string dot;
    for (size_t i = 0; i < flow_.inputs.size(); ++i) dot += EndpointText(fmt::format("n{}", i), examination_.inputs[i]);
    for (size_t i = 0; i < flow_.outputs.size(); ++i)
      dot += EndpointText(fmt::format("out{}", i), examination_.outputs[i]);
    std::map<std::string_view, std::vector<size_t>> by_scope;
    for (size_t i = flow_.inputs.size(); i < boxes_.size(); ++i) {
      if (!boxes_[i].nodes.empty()) by_scope[boxes_[i].name.substr(0, boxes_[i].name.rfind('/') + 1)].push_back(i);
    }
    for (const auto& [scope, numbers] : by_scope) {
      const bool is_framed = !scope.empty() && numbers.size() > 1;
      if (is_framed) {
        dot += fmt::format(
            "  subgraph cluster{} {{\n  label=<{}>; labeljust=l; style=rounded; color=\"#d1d5db\"; "
            "fontcolor=\"#6b7280\";\n",
            numbers[0], Escaped(scope.substr(0, scope.size() - 1)));
      }
      for (size_t number : numbers) dot += BoxText(number, boxes_[number].name.substr(is_framed ? scope.size() : 0));
      if (is_framed) dot += "  }\n";
    }
    return dot;
  }

  std::string EdgesText() const {
    std::map<std::pair<int, int>, std::set<std::string>> edges;
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      for (Port port : flow_.nodes[i].inputs) {
        const int from = box_of_[port.node];
        if (from < 0 || box_of_[i] < 0 || from == box_of_[i]) continue;
        // An input's box says its shape already.
        edges[{from, box_of_[i]}].insert(from < std::ssize(flow_.inputs) ? "" : ShapeLabel(flow_.info(port).shape));
      }
    }
    std::string dot;
    for (const auto& [ends, shapes] : edges) {
      const std::string label = shapes.size() > 1 ? fmt::format("{} shapes", shapes.size()) : *shapes.begin();
      dot += fmt::format("  n{} -> n{} [label=\" {}\"];\n", ends.first, ends.second, label);
    }
    for (size_t i = 0; i < flow_.outputs.size(); ++i)
      dot += fmt::format("  n{} -> out{};\n", box_of_[flow_.outputs[i].node], i);
    return dot;
  }

  const Examination& examination_;
  const Flow& flow_;
  const Layers layers_;
  std::vector<std::string> paths_;  // By node, as they are shown.
  std::vector<bool> is_drawn_;
  std::vector<int64_t> parameters_;
  std::vector<Box> boxes_;
  std::vector<int> box_of_;  // By node; -1 if it is not drawn.
};

}  // namespace

std::string DrawAsDot(const Examination& examination, int depth, std::span<const ListedLayer> layers) {
  Drawing drawing(examination, layers);
  if (drawing.has_layers()) return drawing.Text(std::max(depth, 1), false);
  return drawing.Text(depth > 0 ? depth : drawing.PickDepth(), depth == 0);
}

}  // namespace tensorctl
