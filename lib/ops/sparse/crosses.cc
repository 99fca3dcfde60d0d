// Feature crosses: for each row of a batch, every way to pick one value from each column, joined or hashed.
#include <limits>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/codecs/hash.h"
#include "lib/ops/sparse/row_splits.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

struct Column {
  RowSplits splits;
  Tensor values;  // int64 or string.
  bool is_dense = false;

  int64_t rows() const { return std::ssize(splits) - 1; }
  bool is_text() const { return values.dtype() == DType::kString; }
  std::string Text(int64_t i) const {
    return is_text() ? values.data<std::string>()[i] : std::to_string(values.data<int64_t>()[i]);
  }
};

Column DenseColumn(const Tensor& dense) {
  Column column{RowSplits(dense.dim(0) + 1), dense, true};
  for (int64_t row = 0; row <= dense.dim(0); ++row) column.splits[row] = row * dense.dim(1);
  return column;
}

Column SparseColumn(const Sparse& sparse) {
  Column column{RowSplits(AddDims(sparse.shape[0], 1)), sparse.values};
  for (int64_t i = 0; i < sparse.count(); ++i) {
    const int64_t row = sparse.index(i)[0];
    Require(row >= (i > 0 ? sparse.index(i - 1)[0] : 0) && row < sparse.shape[0],
            "entry {} is in row {}, which is out of order or outside {}", i, row, sparse.shape);
    ++column.splits[row + 1];
  }
  std::partial_sum(column.splits.begin(), column.splits.end(), column.splits.begin());
  return column;
}

// How the picked values become one.
struct Crossing {
  bool is_hashed = false;
  std::string separator = "_X_";
  int64_t buckets = 0;               // 0 for as many as int64 has.
  std::optional<uint64_t> hash_key;  // Where the hash starts. With one, an integer is its own hash.
  std::vector<int64_t> salt;         // Asks for SipHash.

  uint64_t HashOf(const Column& column, int64_t i) const {
    if (column.is_text())
      return salt.empty() ? Fingerprint64(column.Text(i)) : SipHash(salt[0], salt[1], column.Text(i));
    const int64_t* number = column.values.data<int64_t>() + i;
    if (hash_key || (column.is_dense && salt.empty())) return *number;
    // TensorFlow hashes only the lowest 4 bytes here: it takes the size of a dtype for that of the number.
    const std::string_view bytes(reinterpret_cast<const char*>(number), 4);
    return salt.empty() ? Fingerprint64(bytes) : SipHash(salt[0], salt[1], bytes);
  }

  void Write(const std::vector<Column>& columns, const std::vector<int64_t>& picks, Tensor& out, int64_t at) const {
    if (!is_hashed) {
      std::string& text = out.mutable_data<std::string>()[at];
      for (size_t k = 0; k < columns.size(); ++k) text.append(k > 0 ? separator : "").append(columns[k].Text(picks[k]));
      return;
    }
    uint64_t hash = hash_key ? JoinFingerprints(*hash_key, HashOf(columns[0], picks[0])) : HashOf(columns[0], picks[0]);
    for (size_t k = 1; k < columns.size(); ++k) hash = JoinFingerprints(hash, HashOf(columns[k], picks[k]));
    out.mutable_data<int64_t>()[at] =
        static_cast<int64_t>(hash % (buckets > 0 ? buckets : std::numeric_limits<int64_t>::max()));
  }

  Column Cross(const std::vector<Column>& columns) const {
    Column result{{0}};
    const int64_t rows = columns.empty() ? 0 : columns[0].rows();
    for (const Column& column : columns) MergeDims(rows, column.rows(), "the batch sizes of the inputs");
    for (int64_t row = 0; row < rows; ++row) {
      int64_t ways = 1;
      for (const Column& column : columns) ways = MultiplyDims(ways, column.splits[row + 1] - column.splits[row]);
      result.splits.push_back(AddDims(result.splits.back(), ways));
    }
    result.values = Tensor(is_hashed ? DType::kInt64 : DType::kString, {result.splits.back()});
    std::vector<int64_t> picks(columns.size());
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t k = 0; k < picks.size(); ++k) picks[k] = columns[k].splits[row];
      for (int64_t at = result.splits[row]; at < result.splits[row + 1]; ++at) {
        Write(columns, picks, result.values, at);
        for (size_t k = picks.size(); k-- > 0 && ++picks[k] == columns[k].splits[row + 1];)
          picks[k] = columns[k].splits[row];
      }
    }
    return result;
  }
};

void CheckColumns(const InferContext& c, ArgRange sparse) {
  const ArgRange dense = c.InputsNamed("dense_inputs");
  Require(dense.begin == sparse.begin + 3 * sparse.count,
          "it has {} sparse indices, but another number of sparse values", sparse.count);
  for (int i = 0; i < sparse.count; ++i)
    MergeDims(InferSparseInput(c, sparse.begin + i, sparse.count).rank, 2, "the rank of an input and that of a matrix");
  for (int i = 0; i < dense.count; ++i) c.ShapeOfRank(dense.begin + i, 2);
}

void InferSparseCross(InferContext& c) {
  CheckColumns(c, c.InputsNamed("indices"));
  SetSparseOutput(c, 0, {.rank = 2});
}

Crossing CrossingOf(const PrepareContext& c) {
  const ArgRange dense = c.InputsNamed("dense_inputs");
  const int settings = dense.begin + dense.count;
  Crossing crossing;
  if (settings == c.num_inputs()) {
    crossing = {.is_hashed = c.attrs().Bool("hashed_output"),
                .buckets = c.attrs().Int("num_buckets"),
                .hash_key = c.attrs().Int("hash_key")};
  } else if (c.dtype(settings) == DType::kString) {
    crossing.separator = c.value(settings).scalar<std::string>();
  } else {
    crossing = {.is_hashed = true, .buckets = c.Int(settings)};
    const std::vector<int64_t> salt = c.Ints(settings + 2);
    Require(salt.size() == 2, "salt is {}, but must have two numbers", ListText(salt));
    if (c.value(settings + 1).scalar<bool>()) crossing.salt = salt;
  }
  return crossing;
}

Kernel SparseCrossCpu(const PrepareContext& c) {
  return [crossing = CrossingOf(c), sparse = c.InputsNamed("indices").count,
          dense = c.InputsNamed("dense_inputs")](RunContext& r) {
    std::vector<Column> columns;
    columns.reserve(sparse + dense.count);
    for (int i = 0; i < sparse; ++i) columns.push_back(SparseColumn(Sparse::OfInput(r, i, sparse)));
    for (int i = 0; i < dense.count; ++i) columns.push_back(DenseColumn(r.input(dense.begin + i)));
    const Column crossed = crossing.Cross(columns);
    const auto [indices, shape] = SparseFromSplits(std::span(&crossed.splits, 1), {});
    r.set_output(0, indices);
    r.set_output(1, crossed.values);
    r.set_output(2, shape);
  };
}

void InferRaggedCross(InferContext& c) {
  const int ragged = c.InputsNamed("ragged_values").count;
  const ArgRange sparse = c.InputsNamed("sparse_indices");
  const int dense = c.InputsNamed("dense_inputs").count;
  CheckColumns(c, sparse);
  const std::string& order = c.attrs().String("input_order");
  Require(sparse.begin == 2 * ragged && std::ranges::count(order, 'R') == ragged &&
              std::ranges::count(order, 'S') == sparse.count && std::ranges::count(order, 'D') == dense &&
              std::ssize(order) == ragged + sparse.count + dense,
          "input_order \"{}\" does not describe the inputs", order);
  for (int i = 0; i < 2 * ragged; ++i) c.ShapeOfRank(i, 1);
  c.set_shape(0, {kUnknownDim});
  c.set_shape(1, {dense > 0    ? AddDims(c.shape(c.num_inputs() - 1)[0], 1)
                  : ragged > 0 ? c.shape(ragged)[0]
                               : kUnknownDim});
}

Kernel RaggedCrossCpu(const PrepareContext& c) {
  return [crossing = CrossingOf(c), order = c.attrs().String("input_order"),
          sparse = c.InputsNamed("sparse_indices")](RunContext& r) {
    std::vector<Column> columns;
    int next_ragged = 0;
    int next_sparse = sparse.begin;
    int next_dense = sparse.begin + 3 * sparse.count;
    for (const char kind : order) {
      if (kind == 'S') columns.push_back(SparseColumn(Sparse::OfInput(r, next_sparse++, sparse.count)));
      if (kind == 'D') columns.push_back(DenseColumn(r.input(next_dense++)));
      if (kind != 'R') continue;
      const Tensor& values = r.input(next_ragged);
      columns.push_back({CheckedSplits(r.input(sparse.begin / 2 + next_ragged++), values.size()), values});
    }
    const Column crossed = crossing.Cross(columns);
    r.set_output(0, crossed.values);
    CastElements(Tensor::Vector(crossed.splits), r.Allocate(1, {std::ssize(crossed.splits)}));
  };
}

constexpr OpDef kOps[] = {
    {.name = "SparseCross",
     .inputs = "indices: N * int64; values: sparse_types; shapes: N * int64; dense_inputs: dense_types",
     .outputs = "output_indices: int64; output_values: out_type; output_shape: int64",
     .attrs = "N: int >= 0; hashed_output: bool; num_buckets: int >= 0; hash_key: int; sparse_types: list({int64, "
              "string}); dense_types: list({int64, string}); out_type: {int64, string}; internal_type: {int64, string}",
     .infer = InferSparseCross,
     .cpu = SparseCrossCpu},
    {.name = "SparseCrossV2",
     .inputs = "indices: N * int64; values: sparse_types; shapes: N * int64; dense_inputs: dense_types; sep: string",
     .outputs = "output_indices: int64; output_values: string; output_shape: int64",
     .attrs = "N: int >= 0; sparse_types: list({int64, string}); dense_types: list({int64, string})",
     .infer = InferSparseCross,
     .cpu = SparseCrossCpu},
    {.name = "SparseCrossHashed",
     .inputs = "indices: N * int64; values: sparse_types; shapes: N * int64; dense_inputs: dense_types; num_buckets: "
               "int64; strong_hash: bool; salt: int64",
     .outputs = "output_indices: int64; output_values: int64; output_shape: int64",
     .attrs = "N: int >= 0; sparse_types: list({int64, string}); dense_types: list({int64, string})",
     .infer = InferSparseCross,
     .cpu = SparseCrossCpu},
    {.name = "RaggedCross",
     .inputs = "ragged_values: ragged_values_types; ragged_row_splits: ragged_splits_types; sparse_indices: Nsparse * "
               "int64; sparse_values: sparse_values_types; sparse_shape: Nsparse * int64; dense_inputs: dense_types",
     .outputs = "output_values: out_values_type; output_row_splits: out_row_splits_type",
     .attrs = "Nsparse: int >= 0; input_order: string; hashed_output: bool; num_buckets: int >= 0; hash_key: int; "
              "ragged_values_types: list({int64, string}); ragged_splits_types: list({index}); sparse_values_types: "
              "list({int64, string}); dense_types: list({int64, string}); out_values_type: {int64, string}; "
              "out_row_splits_type: {index}",
     .infer = InferRaggedCross,
     .cpu = RaggedCrossCpu},
};

}  // namespace

std::span<const OpDef> CrossOps() { return kOps; }

}  // namespace tensorctl
