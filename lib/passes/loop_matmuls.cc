// A recurrent layer multiplies each step's input by the same weights. One matmul over all the steps,
// before the loop, reads those weights once and has enough rows to run at full speed.
#include <algorithm>

#include "lib/passes/editor.h"
#include "lib/passes/fusions.h"

namespace tensorctl {
namespace {

// The results for all steps have to be kept, so this is for sequences whose results stay near the cache.
constexpr int64_t kMostResults = 1 << 24;

Port SourceOf(const Flow& flow, Port port) {
  while (IsSound(flow.nodes[port.node]) && flow.nodes[port.node].Is("Identity")) port = flow.nodes[port.node].inputs[0];
  return port;
}

class Lifter {
 public:
  Lifter(Flow& flow, int loop)
      : flow_(flow), loop_(loop), condition_(*flow.nodes[loop].bodies[0]), body_(*flow.nodes[loop].bodies[1]) {}

  void Run() {
    const size_t carried = body_.inputs.size();
    for (int i = 0, count = static_cast<int>(body_.nodes.size()); i < count; ++i) Lift(i);
    if (body_.inputs.size() == carried) return;
    OrderNodes(body_);
    OrderNodes(condition_);
    DropUnreadLists();
    flow_.nodes[loop_].bodies = {std::make_shared<Flow>(std::move(condition_)),
                                 std::make_shared<Flow>(std::move(body_))};
  }

 private:
  // What a tensor of the body is outside it, if it is the same in every iteration.
  std::optional<Port> Outside(Port inner) const {
    const auto input = std::ranges::find(body_.inputs, SourceOf(body_, inner).node);
    const auto position = static_cast<int>(input - body_.inputs.begin());
    if (input == body_.inputs.end() || !PassesThrough(body_, position)) return std::nullopt;
    return flow_.nodes[loop_].inputs[position];
  }

  // Null unless it is constant.
  Tensor WeightsAt(Port inner) const {
    const FlowNode& node = body_.nodes[SourceOf(body_, inner).node];
    if (IsSound(node) && node.Is("Const")) return node.attrs.ConstantValue("value").ToTensor();
    const bool is_read = IsSound(node) && node.Is("ReadVariableOp");
    const std::optional<Port> outer = Outside(is_read ? node.inputs[0] : inner);
    if (!outer) return {};
    const TensorInfo& info = flow_.info(*outer);
    return is_read ? info.contents().item.value : info.value;
  }

  Port AddOutside(const std::string& name, std::string_view op, std::vector<Port> inputs, AttrMap attrs,
                  TensorInfo result) {
    FlowNode node = MakeNode(name, op, std::move(inputs), std::move(attrs));
    node.outputs[0] = std::move(result);
    return flow_.Add(std::move(node));
  }

  // A list that is now only handed on need not be made. An empty one takes its place.
  void DropUnreadLists() {
    const Readers in_body(body_);
    const Readers in_condition(condition_);
    for (int k = 0; k < std::ssize(body_.inputs); ++k) {
      const FlowNode list = flow_.nodes[flow_.nodes[loop_].inputs[k].node];
      if (!IsSound(list) || !list.Is("TensorListFromTensor") || !PassesThrough(body_, k)) continue;
      int node = body_.inputs[k];
      while (in_body.Only(node) != Readers::kOutside && body_.nodes[in_body.Only(node)].Is("Identity"))
        node = in_body.Only(node);
      if (in_body.of(node) != std::vector{Readers::kOutside} || !in_condition.of(condition_.inputs[k]).empty() ||
          IsReadAfterLoop(k))
        continue;
      const Port none = flow_.Add(MakeConstant(list.name, Tensor::Scalar(0)));
      const Port empty =
          AddOutside(list.name, "TensorListReserve", {list.inputs[1], none}, list.attrs, list.outputs[0]);
      flow_.nodes[empty.node].control_inputs = list.control_inputs;
      flow_.nodes[loop_].inputs[k] = empty;
    }
  }

  bool IsReadAfterLoop(int position) const {
    const Port port{loop_, position};
    return std::ranges::count(flow_.outputs, port) > 0 || std::ranges::any_of(flow_.nodes, [&](const FlowNode& node) {
             return std::ranges::count(node.inputs, port) > 0;
           });
  }

  // Returns the tensor as the body sees it.
  Port PassIn(Port outer) {
    FlowNode& loop = flow_.nodes[loop_];
    const TensorInfo& info = flow_.info(outer);
    AttrList dtypes = *loop.attrs.FindAs<AttrList>("T");
    dtypes.emplace_back(info.dtype);
    loop.attrs.Set("T", std::move(dtypes));
    loop.inputs.push_back(outer);
    loop.outputs.push_back(info);
    for (Flow* part : {&condition_, &body_})
      part->inputs.push_back(part->Add(MakeInput(loop.name, info.dtype, info.shape)).node);
    return body_.outputs.emplace_back(Port{body_.inputs.back(), 0});
  }

  void Lift(int index) {
    const FlowNode matmul = body_.nodes[index];
    if (!IsSound(matmul) || !matmul.Is("MatMul") || matmul.attrs.Bool("transpose_a") ||
        matmul.outputs[0].dtype != DType::kFloat32)
      return;
    const FlowNode item = body_.nodes[SourceOf(body_, matmul.inputs[0]).node];
    const std::optional<Port> list =
        IsSound(item) && item.Is("TensorListGetItem") ? Outside(item.inputs[0]) : std::nullopt;
    if (!list || !IsSound(flow_.nodes[list->node]) || !flow_.nodes[list->node].Is("TensorListFromTensor")) return;
    const Port sequence = flow_.nodes[list->node].inputs[0];
    const Shape steps = flow_.info(sequence).shape;
    const Tensor weights = WeightsAt(matmul.inputs[1]);
    const bool transposed = matmul.attrs.Bool("transpose_b");
    if (!weights || weights.rank() != 2 || !steps.is_known() || steps.rank() != 3 ||
        steps[2] != weights.dim(transposed ? 1 : 0) || flow_.info(sequence).dtype != DType::kFloat32) {
      return;
    }
    const Shape results = {steps[0], steps[1], weights.dim(transposed ? 0 : 1)};
    if (results.size() == 0 || results.size() > kMostResults) return;
    const Port all = AddOutside(matmul.name, "BatchMatMulV2", {sequence, flow_.Add(MakeConstant(matmul.name, weights))},
                                {{"T", DType::kFloat32}, {"adj_y", transposed}}, {DType::kFloat32, results});
    const Port passed = PassIn(all);
    Rebuild(body_.nodes[index], "@Row", {passed, item.inputs[1]});
    InheritControlInputs(body_.nodes[index], item);
  }

  Flow& flow_;
  int loop_;
  Flow condition_;
  Flow body_;
};

}  // namespace

void LiftLoopMatMuls(Flow& flow) {
  for (int i = 0, count = static_cast<int>(flow.nodes.size()); i < count; ++i) {
    if (IsSound(flow.nodes[i]) && flow.nodes[i].op_name.ends_with("While")) Lifter(flow, i).Run();
  }
}

}  // namespace tensorctl
