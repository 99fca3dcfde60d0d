// Comparisons, logic, and the ops that choose between elements.
#include <cmath>
#include <functional>

#include "kernels/cpu/combine.h"
#include "lib/base/cast.h"
#include "lib/ops/math/elementwise.h"

namespace tensorctl {
namespace {

bool CanBroadcast(const Shape& a, const Shape& b) {
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a[-back] != 1 && b[-back] != 1 && !Compatible(a[-back], b[-back])) return false;
  }
  return true;
}

// Without incompatible_shape_error, shapes that do not broadcast give one scalar answer.
void InferEqual(InferContext& c) {
  if (c.attrs().Bool("incompatible_shape_error")) return InferBroadcast(c);
  if (!CanBroadcast(c.shape(0), c.shape(1))) return c.set_shape(0, {});
  if ((c.shape(0).is_known() && c.shape(1).is_known()) || c.shape(0).size() == 1 || c.shape(1).size() == 1)
    InferBroadcast(c);
}

template <class Function>
Kernel EqualCpu(const PrepareContext& c) {
  if (CanBroadcast(c.shape(0), c.shape(1))) return ElementwiseCpu<Function, kNumbers | kBools | kStrings, 2>(c);
  return [](RunContext& r) { *r.output(0).mutable_data<bool>() = Function()(0, 1); };
}

// a > b is b < a, which saves compiling a second set of loops.
template <class Function>
Kernel SwappedCpu(const PrepareContext& c) {
  return ElementwiseKernel(c, Dispatch<kReals>(c.dtype(0), []<class T>() -> cpu::ElementLoop {
                             return [](int64_t count, void* out, const void* a, const void* b, const void* /*c*/) {
                               cpu::ElementLoopOf<Function, kReals, 2>(kDTypeOf<T>)(count, out, b, a, nullptr);
                             };
                           }));
}

void InferApproximateEqual(InferContext& c) { c.set_shape(0, c.MergedShape(0, 2)); }

Kernel ApproximateEqualCpu(const PrepareContext& c) {
  using Near = decltype([](auto x, auto y, auto tolerance) { return std::abs(x - y) <= tolerance; });
  return ElementwiseKernel(c, cpu::ElementLoopOf<Near, kFloats, 3>(c.dtype(0)),
                           Cast(Tensor::Scalar(c.attrs().Float("tolerance")), c.dtype(0)));
}

template <cpu::Combine kHow>
Kernel LogicalCpu(const PrepareContext& c) {
  return ElementwiseKernel(c, cpu::CombineLoop(kHow, DType::kBool));
}

// The condition is a scalar, has the branches' shape, or is a vector that chooses along their first axis.
void InferSelect(InferContext& c) {
  Shape shape = c.MergedShape(1, 2);
  const Shape& condition = c.shape(0);
  if (condition.rank() == 1 && shape.rank() != 0) {
    shape.Set(0, MergeDims(condition[0], shape[0], "the length of condition and the first dimension of t"));
  } else if (condition.rank() > 0) {
    shape = c.MergedShape(0, 3);
  }
  c.set_shape(0, shape);
}

template <class T>
void SelectLoop(int64_t count, void* out, const void* condition, const void* a, const void* b) {
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = static_cast<const T*>(a)[i];
    const T if_false = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(condition)[i] != 0 ? if_true : if_false;
  }
}

Kernel SelectCpu(const PrepareContext& c) {
  Shape condition = c.shape(0);
  while (c.op().name == "Select" && condition.rank() < c.shape(1).rank()) condition.Append(1);
  return ElementwiseKernel(c, {condition, c.shape(1), c.shape(2)},
                           DispatchBySize(c.dtype(1), []<class T>() -> cpu::ElementLoop { return &SelectLoop<T>; }));
}

void InferClipByValue(InferContext& c) {
  for (int i : {1, 2}) {
    Require(c.shape(i).rank() == 0 || Compatible(c.shape(i), c.shape(0)),
            "{} has shape {}, but must be a scalar or have the shape of t, {}", c.InputName(i), c.shape(i), c.shape(0));
  }
  InferSameShape(c);
}

struct Clip {
  template <class T>
  T operator()(T x, T low, T high) const {
    if constexpr (kIsComplex<T>) {
      return {(*this)(x.real(), low.real(), high.real()), (*this)(x.imag(), low.imag(), high.imag())};
    } else {
      return std::max(std::min(x, high), low);
    }
  }
};

constexpr OpDef Comparison(std::string_view name, Kernel (*cpu)(const PrepareContext&)) {
  return {name, "x: T; y: T", "z: bool", "T: {real}", InferBroadcast, cpu, kWidensHalves};
}

constexpr std::string_view kEqualAttrs = "T: type; incompatible_shape_error: bool = true";

constexpr OpDef kOps[] = {
    Comparison("Less", ElementwiseCpu<std::less<>, kReals, 2>),
    Comparison("LessEqual", ElementwiseCpu<std::less_equal<>, kReals, 2>),
    Comparison("Greater", SwappedCpu<std::less<>>),
    Comparison("GreaterEqual", SwappedCpu<std::less_equal<>>),
    {"Equal", "x: T; y: T", "z: bool", kEqualAttrs, InferEqual, EqualCpu<std::equal_to<>>, kWidensHalves},
    {"NotEqual", "x: T; y: T", "z: bool", kEqualAttrs, InferEqual, EqualCpu<std::not_equal_to<>>, kWidensHalves},
    {"ApproximateEqual", "x: T; y: T", "z: bool", "T: {number}; tolerance: float = 1e-05", InferApproximateEqual,
     ApproximateEqualCpu, kWidensHalves},
    {"LogicalAnd", "x: bool; y: bool", "z: bool", "", InferBroadcast, LogicalCpu<cpu::Combine::kMin>},
    {"LogicalOr", "x: bool; y: bool", "z: bool", "", InferBroadcast, LogicalCpu<cpu::Combine::kMax>},
    {"Select", "condition: bool; t: T; e: T", "output: T", "T: type", InferSelect, SelectCpu},
    {"SelectV2", "condition: bool; t: T; e: T", "output: T", "T: type", InferBroadcast, SelectCpu},
    {"ClipByValue", "t: T; clip_value_min: T; clip_value_max: T", "output: T", "T: {number}", InferClipByValue,
     ElementwiseCpu<Clip, kNumbers, 3>, kWidensHalves},
};

}  // namespace

std::span<const OpDef> CompareOps() { return kOps; }

}  // namespace tensorctl
