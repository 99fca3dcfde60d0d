#include "lib/batch/results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/base/cast.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/text.h"
#include "lib/codecs/csv.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

// One value stands alone, and more are JSON.
std::string CsvCell(const Tensor& tensor) {
  if (tensor.size() != 1) return CsvField(JsonTensor(tensor));
  if (tensor.dtype() == DType::kString && IsUtf8(tensor.scalar<std::string>()))
    return CsvText(tensor.scalar<std::string>());
  const std::string json = JsonTensor(tensor.Reshaped({}));
  return json.starts_with('"') ? CsvText(json.substr(1, json.size() - 2)) : CsvField(json);
}

}  // namespace

ResultForm ResultFormOf(const std::string& path) {
  if (path == "-" || path.ends_with(".jsonl")) return ResultForm::kJsonLines;
  if (path.ends_with(".csv")) return ResultForm::kCsv;
  if (!path.ends_with('/')) Fail(ErrorKind::kUsage, "{}: --each writes .jsonl, .csv or a folder ending in /", path);
  return ResultForm::kFolder;
}

std::vector<std::string> TopClasses::Names() const { return {labels.empty() ? "classes" : "labels", "scores"}; }

std::vector<NamedTensor> TopClasses::Of(const Tensor& scores) const {
  Require(
      (kReals | kHalves | kQuantized).contains(scores.dtype()) && scores.rank() > 0 && scores.size() == scores.dim(-1),
      "--top-k needs one vector of scores, but the result is {} {}", scores.dtype(), scores.shape());
  Require(labels.empty() || std::ssize(labels) == scores.size(), "there are {} scores, but {} has {} lines",
          scores.size(), are_labels_packed ? "the model's own list of labels" : "--labels", labels.size());
  const Tensor wide = Cast(scores, DType::kFloat64);
  const auto rank = [values = wide.data<double>()](int64_t i) {
    return std::pair(std::isnan(values[i]) ? HUGE_VAL : -values[i], i);
  };
  std::vector<int64_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  const int64_t kept = std::min(count, scores.size());
  std::ranges::partial_sort(classes, classes.begin() + kept, {}, rank);
  classes.resize(kept);
  Tensor best(scores.dtype(), {kept});
  std::vector<std::string> words;
  for (int64_t i = 0; i < kept; ++i) {
    CopyElements(scores, classes[i], best, i, 1);
    if (!labels.empty()) words.push_back(labels[classes[i]]);
  }
  return {{Names()[0], labels.empty() ? Tensor::Vector(classes) : Tensor::Vector(words)}, {Names()[1], best}};
}

std::string JsonLine(const ItemOutcome& outcome) {
  JsonObject line;
  line.AddString("id", outcome.id);
  if (!outcome.error.empty()) return line.AddString("error", outcome.error).Text() + '\n';
  JsonObject results;
  for (const auto& [name, tensor] : outcome.results) results.Add(name, JsonTensor(tensor));
  return line.Add("outputs", results.Text()).Text() + '\n';
}

std::string CsvHeader(const std::vector<std::string>& result_names) {
  std::string line = "id";
  for (const std::string& name : result_names) line += ',' + CsvText(name);
  return line + ",error\n";
}

std::string CsvLine(const ItemOutcome& outcome, size_t result_count) {
  std::string line = CsvText(outcome.id);
  for (size_t i = 0; i < result_count; ++i)
    line += ',' + (outcome.error.empty() ? CsvCell(outcome.results[i].tensor) : "");
  return line + ',' + CsvText(outcome.error) + '\n';
}

std::string MirroredPath(std::string_view item_name, size_t result_count) {
  std::string path;
  for (const std::string_view part : SplitText(item_name, '/')) {
    // An empty part comes from a leading or doubled slash. A name of its own cannot hold a slash, so %2F is free.
    path += (path.empty() ? "" : "/") + (part.empty() ? "%2F" : FileNameOf(part));
  }
  return path + (result_count == 1 ? ".npy" : ".npz");
}

void WriteResultFile(const std::string& folder, std::string_view item_name, const std::vector<NamedTensor>& results) {
  const std::string path = folder + MirroredPath(item_name, results.size());
  const std::string bytes = results.size() == 1 ? EncodeNpy(results[0].tensor) : EncodeNpz(results);
  const std::string parent = ParentFolder(path);
  if (parent.size() >= folder.size() && !IsFolder(parent)) MakeFolders(parent);
  OutputFile file(path, fmt::format("{}/.tensorctl-{:016x}.partial", parent, Fingerprint64(item_name)));
  file.Write(bytes);
  file.Commit();
}

}  // namespace tensorctl
