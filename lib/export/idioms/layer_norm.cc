#include "lib/export/idioms/layer_norm.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace tensorctl::exporter {
namespace {

// Of the input, its mean, its variance, and the square root of that plus epsilon.
using Powers = std::array<int, 4>;
using Coefficients = std::vector<float>;  // One for each column.
using Polynomial = std::map<Powers, Coefficients>;

constexpr Powers kOne = {0, 0, 0, 0};
constexpr Powers kVariance = {0, 0, 1, 0};

void AddTerm(Polynomial& sum, const Powers& powers, const Coefficients& coefficients, float sign) {
  Coefficients& total = sum.try_emplace(powers, coefficients.size()).first->second;
  for (size_t i = 0; i < total.size(); ++i) total[i] += sign * coefficients[i];
}

Polynomial SumOf(Polynomial a, const Polynomial& b, float sign) {
  for (const auto& [powers, coefficients] : b) AddTerm(a, powers, coefficients, sign);
  return a;
}

Polynomial ProductOf(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [first, left] : a) {
    for (const auto& [second, right] : b) {
      Powers powers;
      Coefficients coefficients(left.size());
      std::ranges::transform(first, second, powers.begin(), std::plus<>());
      std::ranges::transform(left, right, coefficients.begin(), std::multiplies<>());
      AddTerm(product, powers, coefficients, 1);
    }
  }
  return product;
}

bool AveragesRows(const NodeView& node) {
  return node.Is(ops::kMean) && node.attrs().Bool("keep_dims") && node.ValueAt(1) && node.shape().rank() > 0 &&
         node.AxesAt(1) == Ints{node.rank() - 1};
}

class NormMatcher {
 public:
  explicit NormMatcher(const NodeView& mean) : mean_(mean), columns_(mean.shape()[-1]) {}

  std::optional<LayerNorm> Match() {
    constexpr size_t kMostNodes = 24;
    Know(mean_.port(0), Term({1, 0, 0, 0}));
    Know({mean_.number(), 0}, Term({0, 1, 0, 0}));
    std::optional<LayerNorm> norm;
    while (!pending_.empty() && known_.size() < kMostNodes) {
      const NodeView node(mean_.index(), pending_.extract(pending_.begin()).value());
      const std::optional<Polynomial> value = known_.contains({node.number(), 0}) ? std::nullopt : Evaluate(node);
      if (!value || value->size() > 4) continue;
      // A scale or offset is taken in only if nothing else needs the result before it.
      const bool extends = !norm || (norm->last.OnlyReader() && norm->last.OnlyReader()->number() == node.number());
      if (std::optional<LayerNorm> longer = extends ? AsNorm(node, *value) : std::nullopt) norm = std::move(longer);
      Know({node.number(), 0}, *value);
    }
    return norm;
  }

 private:
  Polynomial Term(const Powers& powers, float coefficient = 1) const {
    return {{powers, Coefficients(columns_, coefficient)}};
  }

  void Know(Port port, Polynomial value) {
    known_[port] = std::move(value);
    for (const FlowIndex::Use use : mean_.index().UsesOf(port)) {
      if (use.node != FlowIndex::kResult) pending_.insert(use.node);
    }
  }

  std::optional<Polynomial> Operand(const NodeView& node, int input) const {
    if (const auto found = known_.find(node.port(input)); found != known_.end()) return found->second;
    const Tensor value = node.ValueAt(input);
    if (!value || value.dtype() != DType::kFloat32 || value.rank() > mean_.rank() ||
        (value.size() != 1 && (value.size() != columns_ || value.dim(-1) != columns_)))
      return std::nullopt;
    Coefficients coefficients(columns_);
    for (int64_t i = 0; i < columns_; ++i) coefficients[i] = value.data<float>()[i % value.size()];
    return Polynomial{{kOne, coefficients}};
  }

  std::optional<Polynomial> Evaluate(const NodeView& node) {
    const std::optional<Polynomial> a = Operand(node, 0);
    if (!a) return std::nullopt;
    if (AveragesRows(node)) {
      const Polynomial deviation = SumOf(Term({1, 0, 0, 0}), Term({0, 1, 0, 0}), -1);
      if (*a == deviation) return Polynomial();
      if (*a == ProductOf(deviation, deviation)) return Term(kVariance);
      return *a == Term({2, 0, 0, 0}) ? std::optional(SumOf(Term(kVariance), Term({0, 2, 0, 0}), 1)) : std::nullopt;
    }
    if (node.Is(ops::kNeg)) return SumOf({}, *a, -1);
    if (node.Is(ops::kRsqrt, ops::kSqrt)) return RootOf(*a, node.Is(ops::kSqrt) ? 1 : -1);
    if (node.Is(ops::kReciprocal) && *a == Term({0, 0, 0, 1})) return Term({0, 0, 0, -1});
    const std::optional<Polynomial> b = node.input_count() == 2 ? Operand(node, 1) : std::nullopt;
    if (!b) return std::nullopt;
    if (node.Is(ops::kAddV2, ops::kSub)) return SumOf(*a, *b, node.Is(ops::kSub) ? -1 : 1);
    if (node.Is(ops::kBiasAdd) && node.attrs().FindAs<std::string>("data_format") != nullptr &&
        node.attrs().String("data_format") == "NHWC")
      return SumOf(*a, *b, 1);
    if (node.Is(ops::kMul)) return ProductOf(*a, *b);
    if (node.Is(ops::kSquaredDifference)) return ProductOf(SumOf(*a, *b, -1), SumOf(*a, *b, -1));
    if (node.Is(ops::kRealDiv) && *b == Term({0, 0, 0, 1})) return ProductOf(*a, Term({0, 0, 0, -1}));
    // A variance is not negative, but one spelt as a difference is guarded.
    return node.Is(ops::kMaximum) && node.NumberAt(1) == 0 && WithoutZeros(*a) == Term(kVariance) ? a : std::nullopt;
  }

  static Polynomial WithoutZeros(Polynomial value) {
    std::erase_if(value,
                  [](const auto& term) { return std::ranges::count(term.second, 0.0F) == std::ssize(term.second); });
    return value;
  }

  std::optional<Polynomial> RootOf(const Polynomial& value, int power) {
    const float epsilon = value.contains(kOne) ? value.at(kOne)[0] : 0;
    if (WithoutZeros(value) != SumOf(Term(kVariance), Term(kOne, epsilon), 1) || epsilon != epsilon_.value_or(epsilon))
      return std::nullopt;
    epsilon_ = epsilon;
    return Term({0, 0, 0, power});
  }

  std::optional<LayerNorm> AsNorm(const NodeView& node, const Polynomial& value) const {
    constexpr Powers kScaled = {1, 0, 0, -1};
    if (!value.contains(kScaled) || !epsilon_) return std::nullopt;
    const Coefficients offset = value.contains(kOne) ? value.at(kOne) : Coefficients(columns_);
    Polynomial expected = {{kScaled, value.at(kScaled)}, {kOne, offset}};
    AddTerm(expected, {0, 1, 0, -1}, value.at(kScaled), -1);
    if (WithoutZeros(value) != WithoutZeros(expected)) return std::nullopt;
    return LayerNorm{node, Tensor::Vector(value.at(kScaled)), Tensor::Vector(offset), *epsilon_};
  }

  const NodeView& mean_;
  const int64_t columns_;
  std::map<Port, Polynomial> known_;
  std::set<int> pending_;
  std::optional<float> epsilon_;
};

}  // namespace

std::optional<LayerNorm> MatchLayerNorm(const NodeView& mean) {
  constexpr int64_t kWidest = 1 << 20;
  if (!AveragesRows(mean) || mean.dtype() != DType::kFloat32 || mean.shape()[-1] <= 0 || mean.shape()[-1] > kWidest)
    return std::nullopt;
  return NormMatcher(mean).Match();
}

}  // namespace tensorctl::exporter
