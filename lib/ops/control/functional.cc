// If, Case, While and calls, whose branches and bodies are functions.
#include "lib/ops/control/functional.h"

#include "lib/ops/core/bodies.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

enum Chooser { kByTruth, kByIndex };
enum LoopPart { kCondition, kBody };

int64_t iteration_limit = 0;

// A scalar is true unless it is zero or ""; anything else unless it is empty.
bool IsTrue(const Tensor& tensor) {
  if (tensor.rank() > 0) return tensor.size() > 0;
  return Dispatch<kBools | kReals | kStrings>(tensor.dtype(), [&]<class T>() { return tensor.scalar<T>() != T(); });
}

Kernel ToBoolCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { *r.output(0).mutable_data<bool>() = IsTrue(r.input(0)); };
}

// An index out of range picks the last branch.
int Choose(int chooser, const Tensor& selector, int count) {
  if (chooser == kByTruth) return IsTrue(selector) ? 0 : 1;
  const int32_t index = selector.scalar<int32_t>();
  return 0 <= index && index < count ? index : count - 1;
}

bool MayRun(const NodeContext& c, int branch) {
  return !c.input(0).value || Choose(c.op().variant, c.input(0).value, c.bodies().count()) == branch;
}

std::vector<TensorInfo> InputsFrom(const NodeContext& c, int first) {
  std::vector<TensorInfo> infos;
  for (int i = first; i < c.num_inputs(); ++i) infos.push_back(c.input(i));
  return infos;
}

std::vector<TensorInfo> InferResults(InferContext& c, int body, std::span<const TensorInfo> arguments) {
  std::vector<TensorInfo> results = c.bodies().Infer(body, arguments);
  Require(std::ssize(results) == c.num_outputs(), "it has {} outputs, but its function returns {}", c.num_outputs(),
          results.size());
  for (int i = 0; i < c.num_outputs(); ++i) {
    const DType needed = c.output(i).dtype;
    if (results[i].dtype == DType::kUnknown) results[i].dtype = needed;
    Require(results[i].dtype == needed, "output {} is {}, but its function returns {}", i, needed, results[i].dtype);
  }
  return results;
}

void InferBranches(InferContext& c) {
  if (c.op().variant == kByIndex) c.RequireScalar(0);
  const std::vector<TensorInfo> arguments = InputsFrom(c, 1);
  bool is_first = true;
  for (int branch = 0; branch < c.bodies().count(); ++branch) {
    if (!MayRun(c, branch)) continue;
    const std::vector<TensorInfo> results = InferResults(c, branch, arguments);
    for (int i = 0; i < c.num_outputs(); ++i) c.output(i) = is_first ? results[i] : CommonInfo(c.output(i), results[i]);
    is_first = false;
  }
}

void InferCall(InferContext& c) {
  std::vector<TensorInfo> results = InferResults(c, 0, InputsFrom(c, 0));
  for (int i = 0; i < c.num_outputs(); ++i) c.output(i) = std::move(results[i]);
}

Kernel InlinedCpu(const PrepareContext& /*c*/) { Fail(ErrorKind::kInternal, "a call is inlined before it runs"); }

std::vector<Tensor> TakeInputsFrom(RunContext& r, int first) {
  std::vector<Tensor> tensors(r.num_inputs() - first);
  for (int i = first; i < r.num_inputs(); ++i) tensors[i - first] = r.Take(i).Owned();
  return tensors;
}

Kernel BranchesCpu(const PrepareContext& c) {
  std::vector<std::shared_ptr<const Callable>> branches(c.bodies().count());
  for (int branch = 0; branch < c.bodies().count(); ++branch) {
    if (MayRun(c, branch)) branches[branch] = c.bodies().Compile(branch, InputsFrom(c, 1));
  }
  return [branches, chooser = c.op().variant](RunContext& r) {
    const Callable& branch = *branches[Choose(chooser, r.input(0), static_cast<int>(branches.size()))];
    std::vector<Tensor> arguments = TakeInputsFrom(r, 1);
    std::vector<Tensor> results(r.num_outputs());
    branch.Call(arguments, results, r.resources());
    for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, std::move(results[i]));
  };
}

// Counts the loops that this thread is inferring, one inside the other.
struct LoopLevel {
  static inline thread_local int depth = 0;

  LoopLevel() { ++depth; }
  LoopLevel(const LoopLevel&) = delete;
  ~LoopLevel() { --depth; }
};

// The outputs describe the variables in every iteration. Each round can only lose knowledge, so this ends.
void InferWhile(InferContext& c) {
  // The rounds of nested loops multiply. Deeper ones start from no knowledge, and so take one round.
  constexpr int kDeepestRefined = 4;
  const LoopLevel level;
  std::vector<TensorInfo> carried = InputsFrom(c, 0);
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (c.bodies().PassesThrough(kBody, i)) continue;
    carried[i] = LoopLevel::depth <= kDeepestRefined ? TensorInfo{c.dtype(i), c.shape(i), {}, {}, c.input(i).held}
                                                     : TensorInfo{c.dtype(i)};
  }
  for (bool changed = true; changed;) {
    changed = false;
    const std::vector<TensorInfo> results = InferResults(c, kBody, carried);
    for (int i = 0; i < c.num_inputs(); ++i) {
      if (c.bodies().PassesThrough(kBody, i)) continue;
      TensorInfo common = CommonInfo(carried[i], results[i]);
      changed = changed || !Identical(common, carried[i]);
      carried[i] = std::move(common);
    }
  }
  const size_t conditions = c.bodies().Infer(kCondition, carried).size();
  Require(conditions == 1, "its condition returns {} values, but must return one", conditions);
  for (int i = 0; i < c.num_outputs(); ++i) c.output(i) = std::move(carried[i]);
}

Kernel WhileCpu(const PrepareContext& c) {
  std::vector<TensorInfo> carried(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) carried[i] = c.output(i);
  return
      [condition = c.bodies().Compile(kCondition, carried), body = c.bodies().Compile(kBody, carried)](RunContext& r) {
        std::vector<Tensor> values = TakeInputsFrom(r, 0);
        int64_t steps = 0;
        body->Repeat(*condition, values, r.resources(), [&](const Tensor& answer) {
          if (!IsTrue(answer)) return false;
          if (iteration_limit > 0 && ++steps > iteration_limit)
            Fail(ErrorKind::kResource, "a loop took more than {} steps", iteration_limit);
          return true;
        });
        for (int i = 0; i < r.num_outputs(); ++i) r.set_output(i, std::move(values[i]));
      };
}

constexpr OpDef If(std::string_view name) {
  return {name,
          "cond: Tcond; input: Tin",
          "output: Tout",
          "Tcond: type; Tin: list(type) >= 0; Tout: list(type) >= 0; then_branch: func; else_branch: func; "
          "output_shapes: list(shape) = []",
          InferBranches,
          BranchesCpu,
          kAnyShape,
          kByTruth};
}

constexpr OpDef Case(std::string_view name) {
  return {name,
          "branch_index: int32; input: Tin",
          "output: Tout",
          "Tin: list(type) >= 0; Tout: list(type) >= 0; branches: list(func) >= 1; output_shapes: list(shape) = []",
          InferBranches,
          BranchesCpu,
          kAnyShape,
          kByIndex};
}

constexpr OpDef While(std::string_view name) {
  return {name,
          "input: T",
          "output: T",
          "T: list(type) >= 0; cond: func; body: func; output_shapes: list(shape) = []; parallel_iterations: int = 10",
          InferWhile,
          WhileCpu,
          kAnyShape};
}

constexpr OpDef Call(std::string_view name) {
  return {name,
          "args: Tin",
          "output: Tout",
          "Tin: list(type) >= 0; Tout: list(type) >= 0; f: func; config: string = ''; config_proto: string = ''; "
          "executor_type: string = ''",
          InferCall,
          InlinedCpu,
          kAnyShape};
}

constexpr OpDef kOps[] = {
    Call("StatefulPartitionedCall").As(OpRole::kCall),
    Call("PartitionedCall").As(OpRole::kCall).AliasOf("StatefulPartitionedCall"),
    If("If").As(OpRole::kBranch),
    If("StatelessIf").As(OpRole::kBranch).AliasOf("If"),
    Case("Case").As(OpRole::kBranch),
    Case("StatelessCase").As(OpRole::kBranch).AliasOf("Case"),
    While("While").As(OpRole::kLoop),
    While("StatelessWhile").As(OpRole::kLoop).AliasOf("While"),
    {.name = "ToBool",
     .inputs = "input: T",
     .outputs = "output: bool",
     .attrs = "T: type",
     .infer = InferScalars,
     .cpu = ToBoolCpu,
     .traits = kAnyShape | kWidensHalves},
};

}  // namespace

int ChooseBranch(const OpDef& op, const Tensor& selector, int count) { return Choose(op.variant, selector, count); }

void SetIterationLimit(int64_t steps) { iteration_limit = steps; }

std::span<const OpDef> FunctionalOps() { return kOps; }

}  // namespace tensorctl
