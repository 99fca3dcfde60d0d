// softmax(steps(query * transpose(key))) * value. A team takes some queries of one head through all the keys, a tile at
// a time, and rescales its sums whenever it meets a larger score. So the scores are only ever in shared memory.
#pragma once

#include "kernels/gpu/reductions.h"

namespace tensorctl::gpu {

// A matrix for each head, somewhere in a tensor.
struct Heads {
  Block block;
  Strides starts;
  int row_stride;
  int column_stride;
  bool has_vectors;  // Every four columns adjoin, and are aligned.
  FloatArray values;

  TENSORCTL_PORTABLE int StartOf(int head) const { return block.Locate(head, starts); }

  // Four columns from that one on. What lies outside [rows, columns] is zero.
  TENSORCTL_PORTABLE Floats<4> Read(int start, int row, int column, int rows, int columns) const {
    if (row >= rows || column >= columns) return {};
    const int place = start + row * row_stride + column * column_stride;
    if (has_vectors) return values.Load<4>(place);
    return Floats<4>::Of([&](int j) { return column + j < columns ? values[place + j * column_stride] : 0; });
  }
};

struct Attention {
  static constexpr int kQueries = 32;  // Of a tile.
  static constexpr int kKeys = 64;
  static constexpr int kShares = 4;  // The members that share a query's scores.
  static constexpr int kDeepest = 128;
  static constexpr int kMostSteps = 10;
  static constexpr int kGap = 4;  // After each row in shared memory, which spreads a column over the banks.
  static constexpr int team_size = kQueries * kShares;

  int count;
  Divisor query_tiles;
  int queries;
  int keys;
  int depth;
  int value_depth;
  Divisor depth_vectors;  // A quarter of each depth, rounded up to TileProduct::kStep.
  Divisor value_vectors;
  bool uses_tensor_cores;
  int step_count;
  Step steps[kMostSteps];  // Their inputs are the scores and then the operands.
  Heads query;
  Heads key;
  Heads value;
  Heads out;
  Heads operands[kMostSteps];

  // In floats. The keys and the transposed values take turns in one place.
  struct Memory {
    int key, scores, sums, statistics, end;
  };
  TENSORCTL_PORTABLE Memory memory() const {
    const int key_floats = kKeys * (4 * depth_vectors.value() + kGap);
    const int value_floats = 4 * value_vectors.value() * (kKeys + kGap);
    Memory places;
    places.key = kQueries * (4 * depth_vectors.value() + kGap);
    places.scores = places.key + (key_floats > value_floats ? key_floats : value_floats);
    places.sums = places.scores + kQueries * (kKeys + kGap);
    places.statistics = places.sums + kQueries * (4 * value_vectors.value() + kGap);
    places.end = places.statistics + 3 * team_size;
    return places;
  }
  TENSORCTL_PORTABLE int shared_bytes() const { return memory().end * static_cast<int>(sizeof(float)); }

  // What one team has in hand. The statistics have a value for each member, whose query is its rank modulo kQueries.
  struct Work {
    int head;
    int first_query;
    Tile queries, keys, values, scores, sums;
    float* tile_largest;  // Of its share of this tile's scores.
    float* largest;       // Of all its query's scores so far.
    float* total;         // Of its shares of the powers so far.
  };

  template <class Team>
  TENSORCTL_PORTABLE void operator()(int i, const Team& team) const {
    const int padded_depth = 4 * depth_vectors.value();
    const int padded_value_depth = 4 * value_vectors.value();
    const Memory places = memory();
    auto* const shared = static_cast<float*>(team.shared);
    const int first_query = query_tiles.Split(i) * kQueries;
    const Work work{i,
                    first_query,
                    {shared, padded_depth + kGap},
                    {shared + places.key, padded_depth + kGap},
                    {shared + places.key, kKeys + kGap},
                    {shared + places.scores, kKeys + kGap},
                    {shared + places.sums, padded_value_depth + kGap},
                    shared + places.statistics,
                    shared + places.statistics + team_size,
                    shared + places.statistics + 2 * team_size};
    const auto multiply = [&](const TileProduct& product) {
      uses_tensor_cores ? team.OnTensorCores(product) : product.Run(team);
    };
    LoadRows(team, query, work.head, first_query, queries, kQueries, work.queries);
    for (int first_key = 0; first_key < keys; first_key += kKeys) {
      LoadRows(team, key, work.head, first_key, keys, kKeys, work.keys);
      multiply({kQueries, kKeys, padded_depth, work.queries, work.keys, work.scores, false});
      team.Phase(team_size, [&](int rank) { FinishScores(work, first_key, rank); });
      team.Phase(team_size, [&](int rank) { Exponentiate(work, first_key == 0, rank); });
      LoadValues(team, work, first_key);
      multiply({kQueries, padded_value_depth, kKeys, work.scores, work.values, work.sums, first_key > 0});
    }
    const int start = out.StartOf(work.head);
    team.ForEach(kQueries * value_vectors.value(), [&](int row) {
      const int column = 4 * value_vectors.Split(row);
      WriteResult(work, start, row, column);
    });
  }

  template <class Team>
  TENSORCTL_PORTABLE void LoadRows(const Team& team, const Heads& from, int head, int first_row, int rows,
                                   int tile_rows, Tile to) const {
    const int start = from.StartOf(head);
    team.Phase(tile_rows * depth_vectors.value(), [&](int row) {
      const int column = 4 * depth_vectors.Split(row);
      from.Read(start, first_row + row, column, rows, depth).Store(to.At(row, column));
    });
  }

  // Neighbours take pairs of vectors down the keys: whole sectors of memory, and different banks.
  template <class Team>
  TENSORCTL_PORTABLE void LoadValues(const Team& team, const Work& work, int first_key) const {
    const int start = value.StartOf(work.head);
    team.Phase(kKeys * value_vectors.value(), [&](int k) {
      const int row = k / 2 % kKeys;
      const int column = 4 * (k / (2 * kKeys) * 2 + k % 2);
      const Floats<4> values = value.Read(start, first_key + row, column, keys, value_depth);
      TENSORCTL_UNROLLED
      for (int j = 0; j < 4; ++j) *work.values.At(column + j, row) = values.lane[j];
    });
  }

  TENSORCTL_PORTABLE void FinishScores(const Work& work, int first_key, int rank) const {
    const int row = rank % kQueries;
    const int first_column = rank / kQueries * (kKeys / kShares);
    float largest = -INFINITY;
    for (int column = first_column; column < first_column + kKeys / kShares; column += 4) {
      const auto products = Floats<4>::Load(work.scores.At(row, column));
      const Floats<4> results = RunSteps<4>(steps, step_count, [&](int input) {
        if (input == 0) return products;
        const Heads& operand = operands[input - 1];
        return operand.Read(operand.StartOf(work.head), work.first_query + row, first_key + column, queries, keys);
      });
      const auto scores =
          Floats<4>::Of([&](int j) { return first_key + column + j < keys ? results.lane[j] : -INFINITY; });
      scores.Store(work.scores.At(row, column));
      largest = Larger(largest, Folding{Folding::kMax}.Across(scores).lane[0]);
    }
    work.tile_largest[rank] = largest;
  }

  TENSORCTL_PORTABLE void Exponentiate(const Work& work, bool is_first, int rank) const {
    const int row = rank % kQueries;
    const int share = rank / kQueries;
    const float before = is_first ? -INFINITY : work.largest[rank];
    float largest = before;
    for (int k = 0; k < kShares; ++k) largest = Larger(largest, work.tile_largest[row + k * kQueries]);
    const float shift = ShiftFor(largest);
    const float factor = expf(before - shift);
    float total = is_first ? 0 : work.total[rank] * factor;
    for (int column = share * (kKeys / kShares); column < (share + 1) * (kKeys / kShares); column += 4) {
      float* scores = work.scores.At(row, column);
      const auto powers = Floats<4>::Load(scores).Map([&](float score) { return expf(score - shift); });
      powers.Store(scores);
      total += Folding{Folding::kSum}.Across(powers).lane[0];
    }
    work.largest[rank] = largest;
    work.total[rank] = total;
    for (int k = share; !is_first && k < value_vectors.value(); k += kShares) {
      float* sums = work.sums.At(row, 4 * k);
      Floats<4>::Load(sums).Map([&](float sum) { return sum * factor; }).Store(sums);
    }
  }

  TENSORCTL_PORTABLE void WriteResult(const Work& work, int start, int row, int column) const {
    if (work.first_query + row >= queries || column >= value_depth) return;
    float total = 0;
    for (int k = 0; k < kShares; ++k) total += work.total[row + k * kQueries];
    const float factor = 1 / total;
    const auto results = Floats<4>::Load(work.sums.At(row, column)).Map([&](float sum) { return sum * factor; });
    const int place = start + (work.first_query + row) * out.row_stride + column;
    if (out.has_vectors) return out.values.Store(place, results);
    TENSORCTL_UNROLLED
    for (int j = 0; j < 4; ++j) {
      if (column + j < value_depth) out.values.Set(place + j, results.lane[j]);
    }
  }
};

}  // namespace tensorctl::gpu
