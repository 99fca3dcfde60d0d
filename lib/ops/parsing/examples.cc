// Parsing tf.Example and tf.SequenceExample. Every feature is first read as a ragged tensor over the batch,
// and then given its form. One serialized scalar is a batch of one whose axis is dropped.
#include <unordered_map>
#include <utility>

#include "lib/base/cast.h"
#include "lib/codecs/example.h"
#include "lib/ops/op.h"
#include "lib/ops/parsing/features.h"
#include "lib/ops/sparse/row_splits.h"

namespace tensorctl {
namespace {

// The variant: which ranks `serialized` may have.
enum Batching { kOneOrBatch, kOne, kBatch };

bool HasAnyLength(const FeatureSpec& spec) { return !spec.shape.is_known(); }

void CheckDefault(const InferContext& c, const FeatureSpec& spec) {
  const Shape& given = c.shape(spec.default_input);
  if (!given.is_known()) return;
  Require(HasAnyLength(spec) ? given.size() == 1 : given.size() == 0 || given == spec.shape,
          "{} has shape {}, which does not fit the feature's shape {}", c.InputName(spec.default_input), given,
          spec.shape);
}

void InferParse(InferContext& c) {
  const Shape batch =
      c.op().variant == kOneOrBatch ? c.ShapeOfRankBetween(0, 0, 1) : c.ShapeOfRank(0, c.op().variant == kOne ? 0 : 1);
  for (const FeatureSpec& spec : DescribeFeatures(c)) {
    const std::vector<int>& outputs = spec.outputs;
    for (const int output : outputs) c.set_shape(output, {kUnknownDim});
    if (spec.form == FeatureSpec::kSparse) {
      const int64_t rank = AddDims(batch.rank(), spec.is_list ? 2 : 1);
      c.set_shape(outputs[0], {kUnknownDim, rank});
      c.set_shape(outputs[2], {rank});
    } else if (spec.form == FeatureSpec::kRagged) {
      if (batch.rank() == 1) c.set_shape(outputs[1], {AddDims(batch.size(), 1)});
    } else if (spec.is_list) {
      c.set_shape(outputs[0], batch + Shape{kUnknownDim} + spec.shape);
      if (outputs.size() > 1) c.set_shape(outputs[1], batch);
    } else {
      CheckDefault(c, spec);
      c.set_shape(outputs[0], batch + spec.shape);
    }
  }
}

// One feature of the whole batch.
class Column {
 public:
  Column(const FeatureSpec& spec, const RunContext& r)
      : spec_(spec), values_(spec.dtype), nested_(spec.is_list ? 2 : 1, {0}) {
    if (spec.form != FeatureSpec::kDense) return;
    block_ = spec.shape.Slice(HasAnyLength(spec) ? 1 : 0).size();
    if (!spec.is_list) default_ = r.input(spec.default_input);
  }

  void Add(std::optional<std::string_view> encoded) {
    const bool is_dense = spec_.form == FeatureSpec::kDense;
    if (spec_.is_list) {
      Require(encoded || !is_dense || spec_.may_be_missing, "it is required, but missing");
      for (const std::string_view step : FeatureSteps(encoded.value_or(""))) {
        values_.Append(step);
        const int64_t count = EndRow();
        Require(!is_dense || count == block_, "a step has {} values, but must have {}", count, block_);
      }
      return nested_[0].push_back(std::ssize(nested_[1]) - 1);
    }
    const bool is_present = encoded && values_.Append(*encoded);
    const int64_t count = EndRow();
    if (!is_dense) return;
    if (HasAnyLength(spec_)) {
      Require(block_ > 0 ? count % block_ == 0 : count == 0, "it has {} values, which do not fill the shape {}", count,
              spec_.shape);
    } else if (is_present) {
      Require(count == block_, "it has {} values, but its shape is {}", count, spec_.shape);
    } else {
      Require(default_.size() > 0, "it is required, but missing");
    }
  }

  void Write(RunContext& r) const {
    const Tensor values = values_.ToTensor();
    const std::vector<int>& outputs = spec_.outputs;
    if (spec_.form == FeatureSpec::kDense) return WriteDense(values, r);
    if (spec_.form == FeatureSpec::kRagged) {
      r.set_output(outputs[0], values);
      // As in TensorFlow, a single example's feature has no splits.
      if (r.input(0).rank() == 0 && !spec_.is_list) return ClearElements(r.Allocate(outputs[1], {0}));
      for (size_t i = 0; i < nested_.size(); ++i)
        CastElements(Tensor::Vector(nested_[i]), r.Allocate(outputs[i + 1], {std::ssize(nested_[i])}));
      return;
    }
    auto [indices, shape] = SparseFromSplits(nested_, {});
    if (r.input(0).rank() == 0) {
      const int64_t rank = std::ssize(nested_);
      const Tensor batched = std::exchange(indices, Tensor(DType::kInt64, {values.size(), rank}));
      for (int64_t i = 0; i < values.size(); ++i) CopyElements(batched, i * (rank + 1) + 1, indices, i * rank, rank);
      shape = shape.Part(1, {rank});
    }
    r.set_output(outputs[0], indices);
    r.set_output(outputs[1], values);
    r.set_output(outputs[2], shape);
  }

 private:
  int64_t EndRow() {
    RowSplits& splits = nested_.back();
    splits.push_back(values_.size());
    return splits.back() - splits.end()[-2];
  }

  void WriteDense(const Tensor& values, RunContext& r) const {
    const RowSplits& splits = nested_[0];
    const int64_t unit = spec_.is_list ? block_ : 1;  // The values in one of the things that `splits` counts.
    Shape shape = spec_.shape;
    if (spec_.is_list) shape.Insert(0, LongestRow(splits));
    if (HasAnyLength(spec_)) shape.Set(0, LongestRow(splits) / std::max<int64_t>(block_, 1));
    Tensor& out = r.Allocate(spec_.outputs[0], r.input(0).shape() + shape);
    int64_t* lengths = spec_.outputs.size() > 1 ? r.output(spec_.outputs[1]).mutable_data<int64_t>() : nullptr;
    if (spec_.is_list) ClearElements(out);
    if (HasAnyLength(spec_)) FillElements(default_, 0, out, 0, out.size());
    const int64_t width = shape.size();
    for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
      const int64_t length = splits[row + 1] - splits[row];
      CopyElements(values, splits[row] * unit, out, row * width, length * unit);
      if (length == 0 && !spec_.is_list && !HasAnyLength(spec_)) CopyElements(default_, 0, out, row * width, width);
      if (lengths != nullptr) lengths[row] = length;
    }
  }

  const FeatureSpec& spec_;
  FeatureValues values_;
  std::vector<RowSplits> nested_;
  int64_t block_ = 0;  // The values in a dense feature, or in one step of it.
  Tensor default_;
};

class Parser {
 public:
  explicit Parser(std::vector<FeatureSpec> specs) : specs_(std::move(specs)) {
    for (size_t i = 0; i < specs_.size(); ++i) (specs_[i].is_list ? lists_ : features_).emplace(specs_[i].key, i);
  }
  Parser(const Parser&) = delete;

  void Run(RunContext& r) const {
    std::vector<Column> columns;
    columns.reserve(specs_.size());
    for (const FeatureSpec& spec : specs_) columns.emplace_back(spec, r);
    std::vector<std::optional<std::string_view>> found(specs_.size());
    const auto finder = [&found](const Index& index) {
      return [&found, &index](std::string_view name, std::string_view encoded) {
        for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) found[entry->second] = encoded;
      };
    };
    const auto examples = r.input(0).values<std::string>();
    for (size_t row = 0; row < examples.size(); ++row) {
      const FeatureSpec* current = nullptr;
      try {
        ForEachFeature(examples[row], finder(features_));
        if (!lists_.empty()) ForEachFeatureList(examples[row], finder(lists_));
        for (size_t i = 0; i < specs_.size(); ++i) {
          current = &specs_[i];
          columns[i].Add(std::exchange(found[i], std::nullopt));
        }
      } catch (Error& error) {
        error.AddPlace(current != nullptr ? fmt::format("feature {} of example {}", current->key, row)
                                          : fmt::format("example {}", row));
        throw;
      }
    }
    for (const Column& column : columns) column.Write(r);
  }

 private:
  using Index = std::unordered_multimap<std::string_view, size_t>;

  const std::vector<FeatureSpec> specs_;
  Index features_;
  Index lists_;
};

Kernel ParseCpu(const PrepareContext& c) {
  return [parser = std::make_shared<const Parser>(NamedFeatures(c))](RunContext& r) { parser->Run(r); };
}

constexpr OpDef kOps[] = {
    {.name = "ParseExample",
     .inputs = "serialized: string; names: string; sparse_keys: Nsparse * string; dense_keys: Ndense * string; "
               "dense_defaults: Tdense",
     .outputs = "sparse_indices: Nsparse * int64; sparse_values: sparse_types; sparse_shapes: Nsparse * int64; "
                "dense_values: Tdense",
     .attrs = "Nsparse: int >= 0; Ndense: int >= 0; sparse_types: list({float32, int64, string}); Tdense: "
              "list({float32, int64, string}); dense_shapes: list(shape)",
     .infer = InferParse,
     .cpu = ParseCpu,
     .traits = kGivesHits,
     .variant = kBatch},
    {.name = "ParseExampleV2",
     .inputs = "serialized: string; names: string; sparse_keys: string; dense_keys: string; ragged_keys: string; "
               "dense_defaults: Tdense",
     .outputs = "sparse_indices: num_sparse * int64; sparse_values: sparse_types; sparse_shapes: num_sparse * int64; "
                "dense_values: Tdense; ragged_values: ragged_value_types; ragged_row_splits: ragged_split_types",
     .attrs = "Tdense: list({float32, int64, string}); num_sparse: int >= 0; sparse_types: list({float32, int64, "
              "string}); ragged_value_types: list({float32, int64, string}); ragged_split_types: list({index}); "
              "dense_shapes: list(shape)",
     .infer = InferParse,
     .cpu = ParseCpu,
     .traits = kGivesHits,
     .variant = kOneOrBatch},
    {.name = "ParseSingleExample",
     .inputs = "serialized: string; dense_defaults: Tdense",
     .outputs = "sparse_indices: num_sparse * int64; sparse_values: sparse_types; sparse_shapes: num_sparse * int64; "
                "dense_values: Tdense",
     .attrs = "num_sparse: int >= 0; sparse_keys: list(string); dense_keys: list(string); sparse_types: list({float32, "
              "int64, string}); Tdense: list({float32, int64, string}); dense_shapes: list(shape)",
     .infer = InferParse,
     .cpu = ParseCpu,
     .traits = kGivesHits,
     .variant = kOne},
    {.name = "ParseSequenceExample",
     .inputs = "serialized: string; debug_name: string; context_dense_defaults: Tcontext_dense",
     .outputs =
         "context_sparse_indices: Ncontext_sparse * int64; context_sparse_values: context_sparse_types; "
         "context_sparse_shapes: Ncontext_sparse * int64; context_dense_values: Tcontext_dense; "
         "feature_list_sparse_indices: Nfeature_list_sparse * int64; feature_list_sparse_values: "
         "feature_list_sparse_types; feature_list_sparse_shapes: Nfeature_list_sparse * int64; "
         "feature_list_dense_values: feature_list_dense_types; feature_list_dense_lengths: Nfeature_list_dense * int64",
     .attrs = "feature_list_dense_missing_assumed_empty: list(string); context_sparse_keys: list(string); "
              "context_dense_keys: list(string); feature_list_sparse_keys: list(string); feature_list_dense_keys: "
              "list(string); Ncontext_sparse: int >= 0 = 0; Ncontext_dense: int >= 0 = 0; Nfeature_list_sparse: int >= "
              "0 = 0; Nfeature_list_dense: int >= 0 = 0; context_sparse_types: list({float32, int64, string}) = []; "
              "Tcontext_dense: list({float32, int64, string}) = []; feature_list_dense_types: list({float32, int64, "
              "string}) = []; context_dense_shapes: list(shape) = []; feature_list_sparse_types: list({float32, int64, "
              "string}) = []; feature_list_dense_shapes: list(shape) = []",
     .infer = InferParse,
     .cpu = ParseCpu,
     .variant = kBatch},
    {.name = "ParseSequenceExampleV2",
     .inputs = "serialized: string; debug_name: string; context_sparse_keys: string; context_dense_keys: string; "
               "context_ragged_keys: string; feature_list_sparse_keys: string; feature_list_dense_keys: string; "
               "feature_list_ragged_keys: string; feature_list_dense_missing_assumed_empty: bool; "
               "context_dense_defaults: Tcontext_dense",
     .outputs =
         "context_sparse_indices: Ncontext_sparse * int64; context_sparse_values: context_sparse_types; "
         "context_sparse_shapes: Ncontext_sparse * int64; context_dense_values: Tcontext_dense; context_ragged_values: "
         "context_ragged_value_types; context_ragged_row_splits: context_ragged_split_types; "
         "feature_list_sparse_indices: Nfeature_list_sparse * int64; feature_list_sparse_values: "
         "feature_list_sparse_types; feature_list_sparse_shapes: Nfeature_list_sparse * int64; "
         "feature_list_dense_values: feature_list_dense_types; feature_list_dense_lengths: Nfeature_list_dense * "
         "int64; feature_list_ragged_values: feature_list_ragged_value_types; feature_list_ragged_outer_splits: "
         "feature_list_ragged_split_types; feature_list_ragged_inner_splits: feature_list_ragged_split_types",
     .attrs = "Ncontext_sparse: int >= 0 = 0; Tcontext_dense: list({float32, int64, string}) = []; "
              "context_sparse_types: list({float32, int64, string}) = []; context_ragged_value_types: list({float32, "
              "int64, string}) = []; context_ragged_split_types: list({index}) = []; context_dense_shapes: list(shape) "
              "= []; Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; feature_list_dense_types: "
              "list({float32, int64, string}) = []; feature_list_sparse_types: list({float32, int64, string}) = []; "
              "feature_list_ragged_value_types: list({float32, int64, string}) = []; feature_list_ragged_split_types: "
              "list({index}) = []; feature_list_dense_shapes: list(shape) = []",
     .infer = InferParse,
     .cpu = ParseCpu,
     .variant = kOneOrBatch},
    {.name = "ParseSingleSequenceExample",
     .inputs = "serialized: string; feature_list_dense_missing_assumed_empty: string; context_sparse_keys: "
               "Ncontext_sparse * string; context_dense_keys: Ncontext_dense * string; feature_list_sparse_keys: "
               "Nfeature_list_sparse * string; feature_list_dense_keys: Nfeature_list_dense * string; "
               "context_dense_defaults: Tcontext_dense; debug_name: string",
     .outputs = "context_sparse_indices: Ncontext_sparse * int64; context_sparse_values: context_sparse_types; "
                "context_sparse_shapes: Ncontext_sparse * int64; context_dense_values: Tcontext_dense; "
                "feature_list_sparse_indices: Nfeature_list_sparse * int64; feature_list_sparse_values: "
                "feature_list_sparse_types; feature_list_sparse_shapes: Nfeature_list_sparse * int64; "
                "feature_list_dense_values: feature_list_dense_types",
     .attrs = "Ncontext_sparse: int >= 0 = 0; Ncontext_dense: int >= 0 = 0; Nfeature_list_sparse: int >= 0 = 0; "
              "Nfeature_list_dense: int >= 0 = 0; context_sparse_types: list({float32, int64, string}) = []; "
              "Tcontext_dense: list({float32, int64, string}) = []; feature_list_dense_types: list({float32, int64, "
              "string}) = []; context_dense_shapes: list(shape) = []; feature_list_sparse_types: list({float32, int64, "
              "string}) = []; feature_list_dense_shapes: list(shape) = []",
     .infer = InferParse,
     .cpu = ParseCpu,
     .variant = kOne},
};

}  // namespace

std::span<const OpDef> ExampleOps() { return kOps; }

}  // namespace tensorctl
