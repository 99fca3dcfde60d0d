// Tables of text.
#include "lib/batch/results.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/codecs/csv.h"
#include "lib/codecs/json_text.h"
#include "lib/sources/cells.h"

namespace tensorctl {
namespace {

void AppendResultJson(std::string& json, const ItemOutcome& outcome, size_t k) {
  const Tensor& rows = (*outcome.batch)[k];
  if (kHalves.contains(rows.dtype())) {
    json += JsonTensor(outcome.result(k));
  } else {
    AppendJsonRow(json, rows, outcome.row);
  }
}

class JsonLinesWriter : public ResultWriter {
 public:
  explicit JsonLinesWriter(const ResultOptions& options) {
    for (const auto& [k, name] : TableColumns(options).keys)
      keys_.emplace_back(k, fmt::format(", {}: ", JsonString(name)));
    for (const ResultColumn& result : options.results)
      members_.push_back(fmt::format("{}{}: ", members_.empty() ? "" : ", ", JsonString(result.name)));
  }

  void Append(const Item& /*item*/, const ItemOutcome& outcome, const ItemOutcome* /*previous*/,
              std::string& line) const override {
    line.append("{\"id\": ").append(JsonString(outcome.id));
    for (const auto& [k, member] : keys_) {
      const Key& key = outcome.kept[k];
      line.append(member).append(key.kind == Key::kJson ? key.text
                                 : IsUtf8(key.text)     ? JsonString(key.text)
                                                        : JsonTensor(Tensor::Scalar(key.text)));
    }
    if (!outcome.error.empty()) {
      line.append(", \"error\": ").append(JsonString(outcome.error)).append("}\n");
      return;
    }
    line += ", \"outputs\": {";
    for (size_t k = 0; k < members_.size(); ++k) AppendResultJson(line += members_[k], outcome, k);
    line += "}}\n";
  }

 private:
  std::vector<std::pair<size_t, std::string>> keys_;
  std::vector<std::string> members_;
};

class CsvWriter : public ResultWriter {
 public:
  explicit CsvWriter(const ResultOptions& options) : columns_(options), results_(options.results) {}

  std::string Header() const override {
    std::string line = "id";
    for (const auto& [k, name] : columns_.keys) line += ',' + CsvText(name);
    for (const std::string& name : columns_.results) line += ',' + CsvText(name);
    return line + ",error\n";
  }

  void Append(const Item& /*item*/, const ItemOutcome& outcome, const ItemOutcome* /*previous*/,
              std::string& line) const override {
    line += columns_.keeps_id ? KeyCell(outcome.id) : CsvText(outcome.id);
    for (const auto& [k, name] : columns_.keys) {
      const Key& key = outcome.kept[k];
      line.append(",").append(key.is_null() ? "" : KeyCell(key.text));
    }
    for (size_t k = 0; k < results_.size(); ++k) line.append(",").append(outcome.batch ? ResultCell(outcome, k) : "");
    line.append(",").append(CsvText(outcome.error)) += '\n';
  }

 private:
  // A number is no formula, whatever its sign.
  static std::string KeyCell(std::string_view text) {
    const bool has_sign = text.starts_with('-') || text.starts_with('+');
    const bool is_number =
        has_sign && (NumberInCell(text, DecimalMark::kPoint) || NumberInCell(text, DecimalMark::kComma));
    return is_number ? CsvField(text) : CsvText(text);
  }

  // One value stands alone, and more are JSON.
  std::string ResultCell(const ItemOutcome& outcome, size_t k) const {
    const Tensor& rows = (*outcome.batch)[k];
    const bool is_single = rows.size() == rows.dim(0) && !results_[k].is_list;
    if (is_single && rows.dtype() == DType::kString && IsUtf8(rows.data<std::string>()[outcome.row]))
      return CsvText(rows.data<std::string>()[outcome.row]);
    std::string json;
    AppendResultJson(json, outcome, k);
    if (!is_single) return CsvField(json);
    const size_t brackets = rows.rank() - 1;
    const std::string_view value = std::string_view(json).substr(brackets, json.size() - 2 * brackets);
    return value.starts_with('"') ? CsvText(value.substr(1, value.size() - 2)) : CsvField(value);
  }

  TableColumns columns_;
  std::vector<ResultColumn> results_;
};

}  // namespace

ResultForm ResultFormOf(const std::string& path) {
  if (path == "-" || path.ends_with(".jsonl")) return ResultForm::kJsonLines;
  if (path.ends_with(".csv")) return ResultForm::kCsv;
  if (path.ends_with(".npy")) return ResultForm::kNpy;
  if (path.ends_with(".npz")) return ResultForm::kNpz;
  if (path.ends_with(".parquet")) return ResultForm::kParquet;
  if (path.ends_with('/')) return ResultForm::kFolder;
  Fail(ErrorKind::kUsage,
       "{}: --each writes .jsonl, .csv, .parquet, .npy, .npz, or a folder ending in /, where --to png makes pictures",
       path);
}

TableColumns::TableColumns(const ResultOptions& options) {
  std::set<std::string> taken = {"id", "error"};
  std::set<std::string> wanted(options.kept.begin(), options.kept.end());
  for (const ResultColumn& result : options.results) wanted.insert(result.name);
  const auto free_name = [&](const std::string& name, const char* prefix, bool is_reserved) {
    std::string free = name;
    while (taken.contains(free) || (free == name ? is_reserved : wanted.contains(free))) free.insert(0, prefix);
    taken.insert(free);
    return free;
  };
  for (size_t k = 0; k < options.kept.size(); ++k) {
    keeps_id = keeps_id || options.kept[k] == "id";
    if (options.kept[k] != "id")
      keys.emplace_back(k, free_name(options.kept[k], "inputs.", options.kept[k] == "outputs"));
  }
  for (const ResultColumn& result : options.results) results.push_back(free_name(result.name, "outputs.", false));
}

std::unique_ptr<ResultWriter> MakeResultWriter(const ResultOptions& options) {
  switch (ResultFormOf(options.output)) {
    case ResultForm::kJsonLines:
      return std::make_unique<JsonLinesWriter>(options);
    case ResultForm::kCsv:
      return std::make_unique<CsvWriter>(options);
    case ResultForm::kFolder:
      return MakeFolderWriter(options);
    default:
      return MakeStackWriter(options);
  }
}

void RequireNoInput(const std::string& output, const std::set<FileIdentity>& inputs) {
  const std::optional<FileStamp> existing = StampOf(output);
  if (existing && inputs.contains(existing->identity))
    Fail(ErrorKind::kUsage, "the output {} would replace the model, or a file that the items come from; name another",
         output);
}

}  // namespace tensorctl
