#include "lib/passes/device/programs.h"

#include <algorithm>

namespace tensorctl {

std::optional<FloatFunction> StepOf(const Editor& editor, int index) {
  if (editor.IsSound(index, ops::kElementwise)) return editor.FunctionOf(index);
  if (!editor.IsSound(index, ops::kSum, ops::kMean, ops::kMax)) return std::nullopt;
  const FlowNode& node = editor.node(index);
  const TensorInfo& input = editor.info(node.inputs[0]);
  const Tensor* axes = editor.ConstantAt(node.inputs[1]);
  if (input.dtype != DType::kFloat32 || input.shape.rank() < 1 || !node.attrs.Bool("keep_dims") || axes == nullptr ||
      axes->size() != 1 || NormalizeAxis(axes->Aligned().ToInt(), input.shape.rank()) != input.shape.rank() - 1)
    return std::nullopt;
  return node.Is(ops::kSum)    ? FloatFunction::kRowSum
         : node.Is(ops::kMean) ? FloatFunction::kRowMean
                               : FloatFunction::kRowMax;
}

FloatProgram ProgramOfNodes(const Editor& editor, std::span<const int> members, std::vector<Port>& inputs) {
  const auto arguments = [&](int member) {
    return std::span(editor.node(member).inputs).first(ArityOf(*StepOf(editor, member)));
  };
  for (const int member : members) {
    for (const Port port : arguments(member)) {
      if (std::ranges::count(members, port.node) == 0 && std::ranges::count(inputs, port) == 0) inputs.push_back(port);
    }
  }
  const auto value_of = [&](Port port) {
    const auto input = std::ranges::find(inputs, port);
    return static_cast<int>((input - inputs.begin()) +
                            (input == inputs.end() ? std::ranges::find(members, port.node) - members.begin() : 0));
  };
  FloatProgram program;
  for (const int member : members) {
    const std::span<const Port> ports = arguments(member);
    program.push_back(
        {*StepOf(editor, member), value_of(ports.front()), value_of(ports[ports.size() / 2]), value_of(ports.back())});
  }
  return program;
}

std::vector<std::vector<int>> GroupByReaders(Editor& editor, FunctionRef<bool(int)> starts,
                                             FunctionRef<bool(int, const std::vector<int>&)> joins) {
  std::vector<int> group_of(editor.size(), Editor::kNone);
  std::vector<std::vector<int>> groups;
  for (int i = editor.size() - 1; i >= 0; --i) {
    if (!starts(i)) continue;
    const std::vector<int> readers = editor.ReadersOf(i);
    int group = editor.IsExposed(i) ? Editor::kNone : group_of[readers[0]];
    if (group == Editor::kNone || groups[group].size() == kMostProgramNodes ||
        !std::ranges::all_of(readers, [&](int reader) { return group_of[reader] == group; }) ||
        !joins(i, groups[group])) {
      group = static_cast<int>(groups.size());
      groups.emplace_back();
    }
    group_of[i] = group;
    groups[group].push_back(i);
  }
  std::erase_if(groups, [](const std::vector<int>& members) { return members.size() < 2; });
  for (std::vector<int>& members : groups) std::ranges::reverse(members);
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace tensorctl
