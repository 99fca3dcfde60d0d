// Kernels that fold an axis, with a team for each item.
#pragma once

#include "kernels/gpu/elementwise.h"
#include "kernels/gpu/teams.h"

namespace tensorctl::gpu {

// From [outer, length, inner] to [outer, parts, inner]. A part is `part_length` long, or what is left.
struct Reduce {
  int count;
  int team_size;
  int length;
  int part_length;
  Divisor parts;
  Divisor inner;
  Folding how;
  float divisor;
  FloatArray in;
  FloatArray out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int i, const Team& team) const {
    int outer = i;
    const int column = inner.Split(outer);
    const int start = parts.Split(outer) * part_length;
    const int first = (outer * length + start) * inner.value() + column;
    const Floats<1> result = team.Fold(how, length - start < part_length ? length - start : part_length,
                                       [&](int k) { return in.Load<1>(first + k * inner.value()); });
    team.ForEach(1, [&](int /*k*/) { out.Set(i, result.lane[0] / divisor); });
  }
};

// What to subtract before exponentiating. Scores that are all masked must give zeros, since others may follow.
TENSORCTL_PORTABLE inline float ShiftFor(float largest) { return largest == -INFINITY ? 0 : largest; }

// Folds the largest value together with the sum of exp(value - largest), so that one pass finds both.
struct SoftmaxFolding {
  TENSORCTL_PORTABLE Floats<2> Neutral() const { return {-INFINITY, 0}; }
  TENSORCTL_PORTABLE Floats<2> operator()(Floats<2> first, Floats<2> second) const {
    const bool is_first = first.lane[0] > second.lane[0];
    const float largest = Larger(first.lane[0], second.lane[0]);
    const float other = is_first ? second.lane[0] : first.lane[0];
    return {largest, (is_first ? first.lane[1] : second.lane[1]) +
                         (is_first ? second.lane[1] : first.lane[1]) * expf(other - ShiftFor(largest))};
  }
};

template <int kWidth>
struct Softmax {
  int count;
  int team_size;
  int length;
  bool logarithm;
  FloatArray in;
  FloatArray out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int row, const Team& team) const {
    const Floats<2> total = team.Fold(SoftmaxFolding(), length / kWidth, [&](int k) {
      const auto x = in.Load<kWidth>(row * length + k * kWidth);
      const float most = Folding{Folding::kMax}.Across(x).lane[0];
      const auto powers = x.Map([&](float value) { return expf(value - ShiftFor(most)); });
      return Floats<2>{most, Folding{Folding::kSum}.Across(powers).lane[0]};
    });
    const float largest = total.lane[0];
    const float term = logarithm ? logf(total.lane[1]) : 1 / total.lane[1];
    team.ForEach(length / kWidth, [&](int k) {
      const int place = row * length + k * kWidth;
      out.Store(place, in.Load<kWidth>(place).Map(
                           [&](float x) { return logarithm ? x - largest - term : expf(x - largest) * term; }));
    });
  }
};

inline constexpr int kMostRowValues = 6;
inline constexpr int kMostRowSteps = 48;

// Some steps that give one value for a row, which later steps read as the input after the last so far.
struct RowStage {
  int first_step;
  int step_count;
  bool folds;  // Otherwise the steps give the same all along the row.
  Folding how;
  float divisor;
};

// Runs a FloatProgram that also reduces rows, such as a layer norm. Each stage computes again what it needs of a row,
// which is in the cache by then, so only the result is ever stored.
template <int kWidth>
struct Rows {
  int count;
  int team_size;
  int length;
  int stage_count;
  RowStage stages[kMostRowValues];
  int first_step;  // Of those that give the result. With none, it is the last stage's value.
  int step_count;
  Step steps[kMostRowSteps];
  ProgramInputs inputs;
  FloatArray out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int row, const Team& team) const {
    Registers<Floats<1>, kMostRowValues> row_values;
    const auto compute = [&](int first, int step_total, int k) {
      return RunSteps<kWidth>(steps + first, step_total, [&](int input) {
        return input < inputs.count ? inputs.Read<kWidth>(input, row * length + k * kWidth)
                                    : Floats<kWidth>::Splat(row_values.Get(input - inputs.count).lane[0]);
      });
    };
    for (int index = 0; index < stage_count; ++index) {
      const RowStage& stage = stages[index];
      const auto term = [&](int k) { return compute(stage.first_step, stage.step_count, k); };
      const float value =
          stage.folds ? team.Fold(stage.how, length / kWidth, [&](int k) { return stage.how.Across(term(k)); }).lane[0]
                      : term(0).lane[0];
      row_values.Set(index, {value / stage.divisor});
    }
    if (step_count == 0) return team.ForEach(1, [&](int /*k*/) { out.Store(row, row_values.Get(stage_count - 1)); });
    team.ForEach(length / kWidth,
                 [&](int k) { out.Store(row * length + k * kWidth, compute(first_step, step_count, k)); });
  }
};

// Standardizes each channel of [outer, count, inner]. With no `mean` and `variance` it measures them.
struct Normalize {
  int count;
  int team_size;
  int length;  // outer * inner
  Divisor inner;
  float epsilon;
  FloatArray in;
  FloatArray scale;
  FloatArray offset;
  FloatArray mean;
  FloatArray variance;
  FloatArray out;

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int channel, const Team& team) const {
    const auto place = [&](int k) {
      const int column = inner.Split(k);
      return (k * count + channel) * inner.value() + column;
    };
    const auto average = [&](const auto& term) {
      return team.Fold(Folding{Folding::kSum}, length, term).lane[0] / static_cast<float>(length);
    };
    const float center = mean ? mean[channel] : average([&](int k) { return in.Load<1>(place(k)); });
    const float spread = variance ? variance[channel] : average([&](int k) {
      const float distance = in[place(k)] - center;
      return Floats<1>{distance * distance};
    });
    const float factor = scale[channel] / sqrtf(spread + epsilon);
    team.ForEach(length, [&](int k) { out.Set(place(k), (in[place(k)] - center) * factor + offset[channel]); });
  }
};

}  // namespace tensorctl::gpu
