// Lookup tables, and the files that a model may read. What is known of a table's handle is that it
// holds a value, which in turn holds a key.
#include <array>

#include "lib/base/input_file.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"
#include "lib/ops/state/lookup.h"
#include "lib/ops/state/table.h"
#include "lib/ops/strings/number.h"

namespace tensorctl {
namespace {

enum Mutability { kFilledOnce, kMutable };

Table& TableOf(const RunContext& r) { return ObjectOf<Table>(r.input(0), "a table"); }

Table::Layout LayoutOf(const NodeContext& c) {
  const auto* value_shape = c.attrs().FindAs<Shape>("value_shape");
  return {ResourceName(c.node()),
          c.attrs().Type("key_dtype"),
          c.attrs().Type("value_dtype"),
          c.num_inputs() > 0 ? c.shape(0) : Shape(),
          value_shape != nullptr ? *value_shape : Shape(),
          c.op().variant == kMutable};
}

void InferTable(InferContext& c) {
  const Table::Layout layout = LayoutOf(c);
  if (!(kIndexTypes | kStrings).contains(layout.key_dtype))
    FailUnsupported("tables with {} keys are not supported", layout.key_dtype);
  Require(layout.value_shape.is_known() && layout.value_shape.rank() <= 1,
          "value_shape is {}, but must be a scalar's or a vector's", layout.value_shape);
  if (c.num_inputs() > 0) Require(c.MergedShape(0, c.num_inputs()).size() != 0, "the empty key has no elements");
  c.set_shape(0, {});
  c.output(0).set_contents({.item = {layout.value_dtype, layout.value_shape}, .key_shape = layout.key_shape});
}

// Only a dense table has inputs: its empty key, and maybe its deleted key.
Kernel TableCpu(const PrepareContext& c) {
  DenseBuckets buckets{};
  if (c.num_inputs() > 0) {
    buckets = {c.value(0).Owned(), c.num_inputs() > 1 ? c.value(1).Owned() : Tensor(),
               c.attrs().Int("initial_num_buckets"), c.attrs().Float("max_load_factor")};
  }
  return [layout = LayoutOf(c), buckets, is_named = c.op().holds_state()](RunContext& r) {
    const auto make = [&] { return buckets.empty_key ? MakeDenseTable(layout, buckets) : MakeHashTable(layout); };
    r.set_output(
        0, Tensor::OfHandle(DType::kResource, is_named ? r.resources().FindOrMake<Table>(layout.name, make) : make()));
  };
}

void InferFind(InferContext& c) {
  const Contents& table = c.input(0).contents();
  if (!table.key_shape.has_rank()) return;
  const Shape& keys = c.ShapeOfRankBetween(1, table.key_shape.rank());
  c.set_shape(0, keys.Slice(0, keys.rank() - table.key_shape.rank()) + table.item.shape);
}

Kernel FindCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, TableOf(r).Find(r.input(1), r.input(2))); };
}

Kernel SizeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, Tensor::Scalar(TableOf(r).size())); };
}

Kernel InsertCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { TableOf(r).Insert(r.input(1), r.input(2)); };
}

Kernel RemoveCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { TableOf(r).Remove(r.input(1)); };
}

Kernel ImportCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { TableOf(r).Import(r.input(1), r.input(2)); };
}

Kernel ExportCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const auto [keys, values] = TableOf(r).Export();
    r.set_output(0, keys);
    r.set_output(1, values);
  };
}

// An asset's path has the model's folder in front already.
std::string ModelFile(const Environment& environment, std::string_view name) {
  const std::string& folder = environment.model_folder;
  Require(!folder.empty(), "the model has no folder in which to find {}", name);
  if (name.starts_with(folder + '/')) name.remove_prefix(folder.size() + 1);
  return PathInside(folder, name, environment.model_file);
}

struct VocabularyFile {
  static constexpr int64_t kLineNumber = -1;  // As a column; -2 is the whole line.

  int64_t key_column;
  int64_t value_column;
  int64_t size;  // -1 for every line.
  int64_t first_number;
  char delimiter;

  Tensor Column(std::span<const std::string_view> lines, int64_t column, DType dtype) const {
    Tensor tensor(dtype, {std::ssize(lines)});
    for (int64_t i = 0; i < tensor.size(); ++i) {
      try {
        std::string_view line = lines[i];
        if (line.ends_with('\r')) line.remove_suffix(1);
        Require(!line.empty(), "it is empty");
        if (column >= 0) {
          const std::vector<std::string_view> fields = SplitText(line, delimiter);
          Require(column < std::ssize(fields), "it has {} columns, but column {} is needed", fields.size(), column);
          line = fields[column];
        }
        ParseElement(column == kLineNumber ? std::to_string(i + first_number) : line, tensor, i);
      } catch (Error& error) {
        error.AddPlace(fmt::format("line {}", i + 1));
        throw;
      }
    }
    return tensor;
  }

  void Fill(Table& table, std::string_view text) const {
    std::vector<std::string_view> lines = SplitText(WithoutByteOrderMark(text), '\n');
    if (!lines.empty() && lines.back().empty()) lines.pop_back();
    Require(size <= std::ssize(lines), "it has {} lines, but vocab_size is {}", lines.size(), size);
    if (size >= 0) lines.resize(size);
    table.Import(Column(lines, key_column, table.layout().key_dtype),
                 Column(lines, value_column, table.layout().value_dtype));
  }
};

void InferFromFile(InferContext& c) {
  c.RequireScalar(1);
  Require(c.attrs().String("delimiter").size() == 1, "delimiter is \"{}\", but must be one character",
          c.attrs().String("delimiter"));
}

Kernel FromFileCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  const VocabularyFile file{attrs.Int("key_index"), attrs.Int("value_index"), attrs.Int("vocab_size"),
                            attrs.Int("offset"), attrs.String("delimiter")[0]};
  return [file, &environment = c.environment()](RunContext& r) {
    const std::string path = ModelFile(environment, r.input(1).scalar<std::string>());
    const Bytes bytes = MapFile(path);
    At(path, [&] { file.Fill(TableOf(r), bytes.view); });
  };
}

void InferReadFile(InferContext& c) {
  c.RequireScalar(0);
  InferScalars(c);
}

Kernel ReadFileCpu(const PrepareContext& c) {
  return [&environment = c.environment()](RunContext& r) {
    r.set_output(0,
                 Tensor::Scalar(std::string(MapFile(ModelFile(environment, r.input(0).scalar<std::string>())).view)));
  };
}

constexpr uint32_t kChanges = kWritesState | kAnyShape;

constexpr OpDef kSecondVersions[] = {
    {.name = "HashTableV2",
     .outputs = "table_handle: resource",
     .attrs = "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; key_dtype: type; "
              "value_dtype: type",
     .infer = InferTable,
     .cpu = TableCpu,
     .variant = kFilledOnce,
     .role = OpRole::kTable},
    {.name = "MutableHashTableV2",
     .outputs = "table_handle: resource",
     .attrs = "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; key_dtype: type; "
              "value_dtype: type",
     .infer = InferTable,
     .cpu = TableCpu,
     .traits = kMutableTable,
     .variant = kMutable,
     .role = OpRole::kTable},
    {.name = "MutableHashTableOfTensorsV2",
     .outputs = "table_handle: resource",
     .attrs = "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; key_dtype: type; "
              "value_dtype: type; value_shape: shape = []",
     .infer = InferTable,
     .cpu = TableCpu,
     .traits = kMutableTable,
     .variant = kMutable,
     .role = OpRole::kTable},
    {.name = "LookupTableFindV2",
     .inputs = "table_handle: resource; keys: Tin; default_value: Tout",
     .outputs = "values: Tout",
     .attrs = "Tin: type; Tout: type",
     .infer = InferFind,
     .cpu = FindCpu,
     .traits = kAnyShape},
    {.name = "LookupTableSizeV2",
     .inputs = "table_handle: resource",
     .outputs = "size: int64",
     .infer = InferScalars,
     .cpu = SizeCpu},
    {.name = "LookupTableExportV2",
     .inputs = "table_handle: resource",
     .outputs = "keys: Tkeys; values: Tvalues",
     .attrs = "Tkeys: type; Tvalues: type",
     .infer = InferNothing,
     .cpu = ExportCpu},
    {.name = "LookupTableInsertV2",
     .inputs = "table_handle: resource; keys: Tin; values: Tout",
     .attrs = "Tin: type; Tout: type",
     .infer = InferNothing,
     .cpu = InsertCpu,
     .traits = kChanges},
    {.name = "LookupTableImportV2",
     .inputs = "table_handle: resource; keys: Tin; values: Tout",
     .attrs = "Tin: type; Tout: type",
     .infer = InferNothing,
     .cpu = ImportCpu,
     .traits = kChanges,
     .role = OpRole::kFillTable},
    {.name = "InitializeTableV2",
     .inputs = "table_handle: resource; keys: Tkey; values: Tval",
     .attrs = "Tkey: type; Tval: type",
     .infer = InferNothing,
     .cpu = ImportCpu,
     .traits = kChanges,
     .role = OpRole::kFillTable},
    {.name = "InitializeTableFromTextFileV2",
     .inputs = "table_handle: resource; filename: string",
     .attrs = "key_index: int >= -2; value_index: int >= -2; vocab_size: int >= -1 = -1; delimiter: string = '\t'; "
              "offset: int = 0",
     .infer = InferFromFile,
     .cpu = FromFileCpu,
     .traits = kWritesState,
     .role = OpRole::kFillTable},
};

constexpr OpDef kOps[] = {
    {.name = "LookupTableRemoveV2",
     .inputs = "table_handle: resource; keys: Tin",
     .attrs = "Tin: type",
     .infer = InferNothing,
     .cpu = RemoveCpu,
     .traits = kChanges},
    {.name = "MutableDenseHashTable",
     .inputs = "empty_key: key_dtype",
     .outputs = "table_handle: resource",
     .attrs =
         "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; key_dtype: type; "
         "value_dtype: type; value_shape: shape = []; initial_num_buckets: int = 131072; max_load_factor: float = 0.8",
     .infer = InferTable,
     .cpu = TableCpu,
     .traits = kMutableTable,
     .variant = kMutable,
     .role = OpRole::kTable},
    {.name = "MutableDenseHashTableV2",
     .inputs = "empty_key: key_dtype; deleted_key: key_dtype",
     .outputs = "table_handle: resource",
     .attrs =
         "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; key_dtype: type; "
         "value_dtype: type; value_shape: shape = []; initial_num_buckets: int = 131072; max_load_factor: float = 0.8",
     .infer = InferTable,
     .cpu = TableCpu,
     .traits = kMutableTable,
     .variant = kMutable,
     .role = OpRole::kTable},
    {.name = "AnonymousHashTable",
     .outputs = "table_handle: resource",
     .attrs = "key_dtype: type; value_dtype: type",
     .infer = InferTable,
     .cpu = TableCpu,
     .variant = kFilledOnce},
    {.name = "AnonymousMutableHashTable",
     .outputs = "table_handle: resource",
     .attrs = "key_dtype: type; value_dtype: type",
     .infer = InferTable,
     .cpu = TableCpu,
     .variant = kMutable},
    {.name = "AnonymousMutableHashTableOfTensors",
     .outputs = "table_handle: resource",
     .attrs = "key_dtype: type; value_dtype: type; value_shape: shape = []",
     .infer = InferTable,
     .cpu = TableCpu,
     .variant = kMutable},
    {.name = "AnonymousMutableDenseHashTable",
     .inputs = "empty_key: key_dtype; deleted_key: key_dtype",
     .outputs = "table_handle: resource",
     .attrs = "key_dtype: type; value_dtype: type; value_shape: shape = []; initial_num_buckets: int = 131072; "
              "max_load_factor: float = 0.8",
     .infer = InferTable,
     .cpu = TableCpu,
     .variant = kMutable},
    {.name = "ReadFile",
     .inputs = "filename: string",
     .outputs = "contents: string",
     .infer = InferReadFile,
     .cpu = ReadFileCpu,
     .traits = kStateful},
};

// These differed only in having a string for a handle, and here every handle is a resource.
constexpr auto kFirstVersions = [] {
  auto ops = std::to_array(kSecondVersions);
  for (OpDef& op : ops) {
    op.alias = op.name;
    op.name.remove_suffix(2);
  }
  return ops;
}();

}  // namespace

const OpDef& TableOpFor(const OpDef& table, OpHandle op) {
  const std::span<const OpDef> rows =
      table.name.ends_with("V2") ? std::span<const OpDef>(kSecondVersions) : kFirstVersions;
  return *std::ranges::find_if(rows, [&](const OpDef& row) { return row.Is(op); });
}

std::span<const OpDef> LookupOps() { return kOps; }
std::span<const OpDef> LookupV1Ops() { return kFirstVersions; }
std::span<const OpDef> LookupV2Ops() { return kSecondVersions; }

}  // namespace tensorctl
