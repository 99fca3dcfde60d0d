#include "lib/batch/truth.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "lib/base/cast.h"
#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/example.h"
#include "lib/codecs/text_file.h"
#include "lib/codecs/wire.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

// Text that spells numbers is those numbers.
Tensor AsTruth(const Tensor& value) {
  if (value.dtype() != DType::kString) return Cast(value.Aligned(), DType::kFloat64);
  Require(value.size() == 1, "it is {} strings, but a class has one name", value.size());
  const std::string_view text = Trimmed(value.scalar<std::string>());
  Require(!text.empty(), "it is empty");
  if (std::string_view("[-.0123456789").find(text[0]) != std::string_view::npos) {
    try {
      return OpenJsonLiteral(text).read(DType::kFloat64);
    } catch (const Error&) {
      // Then it is a name, such as "3d".
    }
  }
  return Tensor::Scalar(std::string(text));
}

Tensor TruthOf(const TensorSource& value) {
  Require(value.fitted_to == nullptr, "it is an image or audio");
  return AsTruth(value.read(value.json && value.json().starts_with('"') ? DType::kString : DType::kUnknown));
}

const TensorSource* FindAny(const std::vector<TensorSource>& values, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find_if(
      values, [&](const TensorSource& value) { return std::ranges::count(names, LowerCase(value.name)) > 0; });
  return found != values.end() ? &*found : nullptr;
}

// Null if it has none of that name. A Feature's field says what it holds.
Tensor FeatureOfExample(std::string_view example, std::string_view key) {
  Tensor found;
  ForEachFeature(example, [&](std::string_view name, std::string_view feature) {
    if (name != key || feature.empty()) return;
    const int kind = (*WireFields(feature)).number;
    FeatureValues values(kind == 1 ? DType::kString : kind == 2 ? DType::kFloat32 : DType::kInt64);
    values.Append(feature);
    found = values.ToTensor();
  });
  return found;
}

struct TruthRow {
  std::string key;
  Tensor value;
};

TruthRow RowOf(const std::vector<TensorSource>& values) {
  Require(!values.empty(), "it has no value");
  if (values.size() == 1) return {"", TruthOf(values[0])};
  const TensorSource* key = FindAny(values, {"id", "file", "filename", "path", "image", "name"});
  const TensorSource* truth = FindAny(values, {"label", "truth", "class", "target"});
  Require(values.size() == 2 ? key != nullptr || truth != nullptr : key != nullptr && truth != nullptr,
          "name one column id and another label, to say which is which");
  const auto other = [&](const TensorSource* one) { return &values[one == values.data() ? 1 : 0]; };
  return {KeyOf(key != nullptr ? *key : *other(truth)).text, TruthOf(truth != nullptr ? *truth : *other(key))};
}

// "3", "tabby cat", or as in ImageNet's lists, "cat.jpg 3".
TruthRow RowOfLine(const std::string& line) {
  const size_t space = line.find_last_of(" \t");
  const bool has_key = space != std::string::npos && !line.starts_with('[') && ParseInteger(line.substr(space + 1));
  if (!has_key) return {"", AsTruth(Tensor::Scalar(line))};
  return {std::string(Trimmed(std::string_view(line).substr(0, space))),
          AsTruth(Tensor::Scalar(line.substr(space + 1)))};
}

std::vector<TruthRow> ReadRows(const std::string& path) {
  std::vector<TruthRow> rows;
  const auto add = [&](FunctionRef<TruthRow()> read) {
    rows.push_back(At(fmt::format("{}: row {}", path, rows.size()), read));
  };
  const auto list = std::make_shared<const FileList>(FileList{"", {ListFile("", path)}});
  const SourceOptions options{.keys = {"id", "file", "filename", "label", "truth", "class", "target"},
                              .reads_all_columns = true};
  if (!At(path, [&] { return RowFormatOf(*list, list->files[0], options, true); })) {
    for (const std::string& line : ReadTextLines(path)) add([&] { return RowOfLine(line); });
    return rows;
  }
  const std::unique_ptr<ItemSource> source = OpenRows(list, options);
  while (const std::optional<Item> item = source->Next()) add([&] { return RowOf(item->Open()); });
  return rows;
}

}  // namespace

TruthSource TruthUnderKey(std::string key) {
  return [key = std::move(key), misses = int64_t{0}](const Item& item, const std::string& /*id*/,
                                                     int64_t position) mutable {
    const std::vector<TensorSource> values = item.Open();
    auto found = std::ranges::find(values, key, &TensorSource::name);
    if (found == values.end())
      found =
          std::ranges::find(values, FoldedName(key), [](const TensorSource& value) { return FoldedName(value.name); });
    if (found != values.end()) return At(key, [&] { return TruthOf(*found); });
    if (item.block->has_records) {
      if (const Tensor feature = FeatureOfExample(values[0].read(DType::kString).scalar<std::string>(), key))
        return AsTruth(feature);
    }
    // By then it is the flag that is wrong, and not the items.
    constexpr int64_t kMostMissesAtFirst = 5;
    if (++misses > position && misses == kMostMissesAtFirst)
      Fail(ErrorKind::kUsage, "--truth {} is no file, and none of the first items has a value of that name", key);
    Fail("it has no value named {}", key);
  };
}

std::string ClassFolderOf(const std::string& source, const std::string& item_name) {
  const std::filesystem::path folder = std::filesystem::path(item_name).parent_path();
  Require(!folder.empty(), "it is in no class's folder");
  return IsFolder(source) ? *folder.begin() : folder.filename();
}

TruthFile OpenTruthFile(const std::string& path) {
  const auto rows = std::make_shared<std::vector<TruthRow>>(ReadRows(path));
  Require(!rows->empty(), "{}: it has no rows", path);
  const auto keyless = std::ranges::count(*rows, "", &TruthRow::key);
  if (keyless == std::ssize(*rows)) {
    return {[rows](const Item& /*item*/, const std::string& /*id*/, int64_t position) {
              Require(position < std::ssize(*rows), "--truth has no row for it");
              return (*rows)[position].value;
            },
            keyless};
  }
  Require(keyless == 0, "{}: only some of its rows name an item", path);
  const auto by_key = std::make_shared<std::map<std::string, Tensor>>();
  for (const TruthRow& row : *rows)
    Require(by_key->emplace(row.key, row.value).second, "{}: it has {} twice", path, row.key);
  return {[by_key](const Item& item, const std::string& id, int64_t /*position*/) {
    const std::filesystem::path file = item.name;
    for (const std::string& key : {id, file.filename().string(), file.stem().string()}) {
      // A row's number is no file's name.
      if (by_key->contains(key) && (key == id || id == item.name)) return by_key->at(key);
    }
    Fail("--truth has no row for it");
  }};
}

}  // namespace tensorctl
