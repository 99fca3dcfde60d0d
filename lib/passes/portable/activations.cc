// Products are matched however they are bracketed, and a division by a number is a factor too.
//
//   x * Sigmoid(x)                                             =>   @Swish(x)
//   x * Relu6(x + 3) / 6, x * clip(x / 6 + 0.5, 0, 1)          =>   @HardSwish(x)
//   x * Tanh(Softplus(x))                                      =>   @Mish(x)
//   x / 2 * (1 + Erf(x / sqrt 2)), x / 2 * Erfc(-x / sqrt 2)   =>   @Gelu(x)
//   x / 2 * (1 + Tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))      =>   @GeluTanh(x)
//   Relu(x) - a * Relu(-x), Maximum(x, a * x), and their kin   =>   Prelu(x, a)
#include <algorithm>
#include <cmath>

#include "lib/passes/editor.h"

namespace tensorctl {
namespace {

using enum FloatFunction;

constexpr float kRootOfHalf = 0.70710678F;

// A product: a number, and the factors that are not numbers.
struct Factors {
  float number = 1;
  std::vector<Port> rest;
  std::vector<Port> partial_products;  // That were taken apart.

  bool Are(float expected, const std::vector<Port>& others) const {
    return std::abs(number - expected) <= 1e-6F * std::abs(expected) && rest == others;
  }
};

// x where it is positive, else x times the slopes.
struct Leak {
  Port x;
  Tensor slopes;
};

class ActivationMatcher {
 public:
  explicit ActivationMatcher(const Editor& editor, std::optional<Port> whole = {}) : editor_(editor), whole_(whole) {}

  // x may itself be a product, as after a norm or a gate.
  std::optional<Operation> Match(Port port) const {
    std::optional<Operation> activation = MatchProduct(port);
    for (const Port x : FactorsOf(port).partial_products) {
      if (!activation && x != port) activation = ActivationMatcher(editor_, x).MatchProduct(port);
    }
    return activation;
  }

  std::optional<Operation> MatchProduct(Port port) const {
    const Factors outer = FactorsOf(port);
    if (outer.rest.size() != 2) return std::nullopt;
    for (int order = 0; order < 2; ++order) {
      const Port x = outer.rest[order];
      const Port gate = outer.rest[1 - order];
      if (outer.Are(1, outer.rest) && Is(gate, kSigmoid) && FactorsOf(Argument(gate)).Are(1, {x}))
        return {{ops::kSwish, {x}}};
      if (outer.Are(1, outer.rest) && Is(gate, kTanh) && Is(Argument(gate), kSoftplus) && Argument(Argument(gate)) == x)
        return {{ops::kMish, {x}}};
      if (IsHardSigmoid(gate, outer, x)) return {{ops::kHardSwish, {x}}};
      if (!outer.Are(0.5F, outer.rest)) continue;
      if (editor_.IsSound(gate.node, ops::kErfc) && FactorsOf(Argument(gate)).Are(-kRootOfHalf, {x}))
        return {{ops::kGelu, {x}}};
      const std::optional<Port> curve = OtherTerm(gate, [&](Port term) { return Number(term) == 1; });
      if (!curve) continue;
      if (Is(*curve, kErf) && FactorsOf(Argument(*curve)).Are(kRootOfHalf, {x})) return {{ops::kGelu, {x}}};
      if (Is(*curve, kTanh) && IsGeluCubic(Argument(*curve), x)) return {{ops::kGeluTanh, {x}}};
    }
    return std::nullopt;
  }

  std::optional<Leak> MatchLeak(Port port) const {
    for (int order = 0; order < (Is(port, kSub) ? 1 : 2); ++order) {
      const Port first = Argument(port, order);
      Factors other = FactorsOf(Argument(port, 1 - order));
      if (Is(port, kMaximum)) {
        if (other.rest == std::vector{first} && 0 < other.number && other.number <= 1)
          return {{first, Tensor::Scalar(other.number)}};
      } else if (Is(first, kRelu) || (Is(first, kMaximum) && Number(Argument(first, 1)) == 0)) {
        if (Is(port, kSub)) other.number = -other.number;
        if (const Tensor slopes = SlopesOf(std::move(other), Argument(first))) return {{Argument(first), slopes}};
      }
    }
    return std::nullopt;
  }

 private:
  // Null unless the product is min(x, 0) times finite constants.
  Tensor SlopesOf(Factors product, Port x) const {
    Tensor slopes = Tensor::Scalar(1.0F);
    const auto constant =
        std::ranges::find_if(product.rest, [&](Port port) { return editor_.ConstantAt(port) != nullptr; });
    if (constant != product.rest.end()) {
      slopes = editor_.ConstantAt(*constant)->Clone();
      product.rest.erase(constant);
    }
    if (product.rest.size() != 1) return {};
    const Port part = product.rest[0];
    if (Is(part, kRelu) && FactorsOf(Argument(part)).Are(-1, {x})) {
      product.number = -product.number;
    } else if (!Is(part, kMinimum) || Argument(part) != x || Number(Argument(part, 1)) != 0) {
      return {};
    }
    for (float& slope : slopes.mutable_values<float>()) slope *= product.number;
    return std::ranges::all_of(slopes.values<float>(), [](float slope) { return std::isfinite(slope); }) ? slopes
                                                                                                         : Tensor();
  }

  bool Is(Port port, FloatFunction function) const { return editor_.FunctionOf(port.node) == function; }
  Port Argument(Port port, int index = 0) const { return editor_.producer(port).inputs[index]; }

  std::optional<float> Number(Port port) const {
    return editor_.info(port).shape.rank() == 0 ? editor_.ScalarAt(port) : std::nullopt;
  }

  // Whether the gate, times the product's number, is x / 6 + 0.5 clipped to [0, 1].
  bool IsHardSigmoid(Port gate, const Factors& product, Port x) const {
    float high = 6;
    if (Is(gate, kMaximum) && Number(Argument(gate, 1)) == 0 && Is(Argument(gate), kMinimum)) {
      gate = Argument(gate);
      high = Number(Argument(gate, 1)).value_or(0);
    } else if (!Is(gate, kRelu6)) {
      return false;
    }
    const std::optional<Port> ramp = OtherTerm(Argument(gate), [&](Port term) { return Number(term) == high / 2; });
    return high > 0 && ramp && product.Are(1 / high, product.rest) && FactorsOf(*ramp).Are(high / 6, {x});
  }

  bool IsGeluCubic(Port port, Port x) const {
    const Factors inner = FactorsOf(port);
    if (inner.rest.size() != 1 || !inner.Are(0.79788456F, inner.rest)) return false;
    const std::optional<Port> cube = OtherTerm(inner.rest[0], [&](Port term) { return term == x; });
    return cube && FactorsOf(*cube).Are(0.044715F, {x, x, x});
  }

  Factors FactorsOf(Port port) const {
    constexpr int kMostSteps = 12;
    Factors factors;
    std::vector<Port> work = {port};
    for (int steps = 0; !work.empty(); ++steps) {
      const Port next = work.back();
      work.pop_back();
      const FloatFunction function =
          steps < kMostSteps && next != whole_ ? editor_.FunctionOf(next.node).value_or(kIdentity) : kIdentity;
      if (const std::optional<float> number = Number(next)) {
        factors.number *= *number;
      } else if (function == kMul) {
        work.insert(work.end(), {Argument(next, 0), Argument(next, 1)});
        factors.partial_products.push_back(next);
      } else if (function == kNeg || (function == kDiv && Number(Argument(next, 1)))) {
        factors.number /= function == kNeg ? -1 : *Number(Argument(next, 1));
        work.push_back(Argument(next, 0));
        factors.partial_products.push_back(next);
      } else {
        factors.rest.push_back(next);
      }
    }
    return factors;
  }

  // If the port is a sum with a term that fits, its other term.
  std::optional<Port> OtherTerm(Port port, FunctionRef<bool(Port)> fits) const {
    for (int i = 0; i < 2 && Is(port, kAdd); ++i) {
      if (fits(Argument(port, i))) return Argument(port, 1 - i);
    }
    return std::nullopt;
  }

  const Editor& editor_;
  std::optional<Port> whole_;  // A product that counts as one factor.
};

}  // namespace

void RecognizeActivations(Editor& editor) {
  for (int i = 0; i < editor.size(); ++i) {
    const std::optional<FloatFunction> function = editor.FunctionOf(i);
    if (function == kMul || function == kDiv) {
      if (std::optional<Operation> activation = ActivationMatcher(editor).Match({i, 0}))
        editor.Fuse(i, std::move(*activation));
    } else if (function == kAdd || function == kSub || function == kMaximum) {
      if (const std::optional<Leak> leak = ActivationMatcher(editor).MatchLeak({i, 0}))
        editor.Fuse(i, {ops::kPrelu, {leak->x, editor.AddConstant(i, leak->slopes)}});
    }
  }
}

}  // namespace tensorctl
