#include "lib/batch/result_rows.h"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/batch/journal.h"
#include "lib/codecs/csv.h"
#include "lib/codecs/picture.h"
#include "lib/sources/cells.h"
#include "lib/sources/listing.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

struct ResultRow {
  std::string id;
  std::vector<TensorSource> values;  // An error is one of them.
  bool is_text = false;              // So it states no dtypes.
  bool flattens_singles = false;     // One value has lost its axes.
  std::shared_ptr<const void> owner;
};

using ResultRows = std::function<std::optional<ResultRow>()>;

bool IsResultFile(std::string_view path) { return HasExtension(path, {".npy", ".npz", ".png", ".jpg"}); }

ResultRows RowsOfFolder(const std::string& folder) {
  std::vector<std::string> paths = PathsInFolder(folder);
  std::erase_if(paths, [](const std::string& path) { return !IsResultFile(path); });
  return [folder, paths = std::move(paths), next = size_t{0}]() mutable -> std::optional<ResultRow> {
    if (next == paths.size()) return std::nullopt;
    const std::string& name = paths[next++];
    const std::string path = fmt::format("{}/{}", folder, name);
    const Bytes file = FileStream(path, ListFile("", path)).ReadWhole();
    ResultRow row{TensorNameOf(name.substr(0, name.size() - 4))};
    if (name.starts_with("%2F/")) row.id.erase(0, 1);
    row.values = At(name, [&] {
      return HasTensorExtension(name) ? OpenTensorBytes(file, path)
                                      : std::vector{SourceOf("", DecodePicture(file.view, 4).pixels)};
    });
    return row;
  };
}

ResultRows RowsOfStack(const std::string& path) {
  std::vector<NamedTensor> arrays;
  for (const TensorSource& source : OpenTensors(path)) arrays.push_back({source.name, source.read(DType::kUnknown)});
  Require(!arrays.empty() && std::ranges::all_of(arrays,
                                                 [&](const NamedTensor& array) {
                                                   return array.tensor.rank() > 0 &&
                                                          array.tensor.dim(0) == arrays[0].tensor.dim(0);
                                                 }),
          "{}: it does not have a row for each item", path);
  return [arrays = std::move(arrays), next = int64_t{0}]() mutable -> std::optional<ResultRow> {
    if (next == arrays[0].tensor.dim(0)) return std::nullopt;
    ResultRow row{std::to_string(next)};
    for (const auto& [name, array] : arrays) {
      const Shape shape = array.shape().Slice(1);
      row.values.push_back(SourceOf(name, array.Part(next * shape.size(), shape)));
    }
    ++next;
    return row;
  };
}

// JSON if it is that, and otherwise text.
TensorSource CsvResult(const TensorSource& cell) {
  const std::string text(WithoutFormulaGuard(KeyOf(cell).text));
  return {cell.name, [text](DType dtype) {
            if (dtype != DType::kUnknown && !text.starts_with('[')) return CellSource("", text).read(dtype);
            try {
              return OpenJsonLiteral(text).read(dtype);
            } catch (const Error&) {
              return Tensor::Scalar(text);
            }
          }};
}

ResultRows RowsOfTable(const std::string& path) {
  const std::optional<RowFormat> format = RowFormatOfName(path);
  const std::shared_ptr<ItemSource> source = OpenRows(std::make_shared<FileList>(FileList{"", {ListFile("", path)}}),
                                                      {.keys = {"id", "error"}, .reads_all_columns = true});
  return [format, source]() -> std::optional<ResultRow> {
    const std::optional<Item> item = source->Next();
    if (!item) return std::nullopt;
    ResultRow row{item->name, {}, format != RowFormat::kParquet, format != RowFormat::kJsonLines, item->block};
    for (TensorSource& value : At("row " + item->name, [&] { return item->Open(); })) {
      if (value.name == "outputs" && value.json && value.json().starts_with('{')) {
        for (TensorSource& result : OpenTensorBytes(Bytes::Of(value.json()), "")) {
          if (result.name == "id" || result.name == "error") result.name.insert(0, "outputs.");  // As in other tables.
          row.values.push_back(std::move(result));
        }
      } else if (format != RowFormat::kCsv) {
        if (!value.json || value.json() != "null") row.values.push_back(std::move(value));
      } else if (!KeyOf(value).text.empty()) {
        row.values.push_back(CsvResult(value));
      }
    }
    return row;
  };
}

// Takes the id out of a table's or a stack's values. Of an item that failed only the error stays, since a stack has
// filled its row.
ResultRows WithIdsApart(ResultRows rows, bool is_csv) {
  return [rows = std::move(rows), is_csv] {
    std::optional<ResultRow> row = rows();
    if (!row) return row;
    const auto id = std::ranges::find(row->values, "id", &TensorSource::name);
    if (id != row->values.end()) {
      row->id = is_csv ? id->read(DType::kString).scalar<std::string>() : KeyOf(*id).text;
      row->values.erase(id);
    }
    const auto error = std::ranges::find(row->values, "error", &TensorSource::name);
    if (error == row->values.end()) return row;
    if (KeyOf(*error).text.empty()) {
      row->values.erase(error);
    } else {
      row->values = {*error};
    }
    return row;
  };
}

ResultRows OpenResultRows(const std::string& path) {
  if (IsFolder(path)) return RowsOfFolder(path);
  return WithIdsApart(HoldsItemResults(path) ? RowsOfTable(path) : RowsOfStack(path),
                      RowFormatOfName(path) == RowFormat::kCsv);
}

Tensor ReadLike(const TensorSource& value, const Tensor& counterpart) {
  try {
    if (counterpart) return value.read(counterpart.dtype());
  } catch (const Error&) {
    // Then the dtypes do differ, and the comparison says so.
  }
  return value.read(DType::kUnknown);
}

std::array<std::vector<NamedTensor>, 2> TensorsOfRows(const std::array<const ResultRow*, 2>& rows) {
  std::array<std::vector<NamedTensor>, 2> tensors;
  const int typed = rows[0]->is_text ? 1 : 0;
  const int other = 1 - typed;
  std::map<std::string, Tensor> counterparts;
  for (const TensorSource& value : rows[typed]->values)
    counterparts[value.name] = tensors[typed].emplace_back(NamedTensor{value.name, value.read(DType::kUnknown)}).tensor;
  const bool are_single = rows[0]->values.size() == 1 && rows[1]->values.size() == 1;
  for (const TensorSource& value : rows[other]->values) {
    const Tensor& counterpart = are_single ? tensors[typed][0].tensor : counterparts[value.name];
    Tensor tensor = ReadLike(value, rows[other]->is_text ? counterpart : Tensor());
    const bool has_lost_axes = rows[0]->flattens_singles != rows[1]->flattens_singles && tensor.size() == 1;
    if (counterpart && counterpart.size() == tensor.size() &&
        (has_lost_axes || (tensor.size() == 0 && rows[other]->is_text)))
      tensor = tensor.Reshaped(counterpart.shape());
    tensors[other].push_back({value.name, tensor});
  }
  return tensors;
}

}  // namespace

bool HoldsItemResults(const std::string& path) {
  if (!IsFolder(path))
    return RowFormatOfName(path).value_or(RowFormat::kTfRecord) != RowFormat::kTfRecord && PathExists(path);
  if (IsNumPyPath(path)) return false;
  if (!RecordsInFolder(path + '/').empty()) return true;
  const std::vector<std::string> paths = PathsInFolder(path);
  return !paths.empty() && std::ranges::all_of(paths, IsResultFile);
}

void PairItemResults(
    const std::string& a, const std::string& b,
    FunctionRef<void(const std::string&, std::span<const NamedTensor>, std::span<const NamedTensor>)> both,
    FunctionRef<void(const std::string&, bool)> only) {
  const std::array paths = {a, b};
  const std::array sides = {OpenResultRows(a), OpenResultRows(b)};
  std::array<std::unordered_map<std::string, std::deque<ResultRow>>, 2> waiting;
  for (std::array is_open = {true, true}; is_open[0] || is_open[1];) {
    for (int side = 0; side < 2; ++side) {
      std::optional<ResultRow> row = is_open[side] ? At(paths[side], sides[side]) : std::nullopt;
      is_open[side] = row.has_value();
      if (!row) continue;
      const auto match = waiting[1 - side].find(row->id);
      if (match == waiting[1 - side].end()) {
        waiting[side][row->id].push_back(std::move(*row));
        continue;
      }
      const ResultRow& earlier = match->second.front();
      const auto tensors = At("item " + row->id, [&] {
        return TensorsOfRows({side == 0 ? &*row : &earlier, side == 0 ? &earlier : &*row});
      });
      both(row->id, tensors[0], tensors[1]);
      match->second.pop_front();
      if (match->second.empty()) waiting[1 - side].erase(match);
    }
  }
  for (int side = 0; side < 2; ++side) {
    std::vector<std::string> ids;
    for (const auto& [id, rows] : waiting[side]) ids.insert(ids.end(), rows.size(), id);
    std::ranges::sort(ids);
    for (const std::string& id : ids) only(id, side == 0);
  }
}

}  // namespace tensorctl
