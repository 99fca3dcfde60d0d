#include "lib/batch/result_folder.h"

#include <unistd.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "lib/base/output_file.h"
#include "lib/base/text.h"
#include "lib/codecs/hash.h"
#include "lib/sources/listing.h"

namespace tensorctl {
namespace {

const char* ResultExtension(const ResultOptions& options) {
  if (options.pictures) return options.pictures->is_jpeg ? ".jpg" : ".png";
  return options.results.size() == 1 ? ".npy" : ".npz";
}

class FolderWriter : public ResultWriter {
 public:
  explicit FolderWriter(ResultOptions options) : options_(std::move(options)) {}

  // The file appears whole. A temporary one that a killed process leaves is taken up by the next attempt.
  void Append(const Item& item, const ItemOutcome& outcome, const ItemOutcome* /*previous*/,
              std::string& /*bytes*/) const override {
    const std::string path = options_.output + MirroredPath(item.name) + ResultExtension(options_);
    RequireNoInput(path, options_.inputs);
    if (!outcome.error.empty()) {
      unlink(path.c_str());  // It would pass for this job's result.
      return;
    }
    const std::string bytes = Encode(outcome);
    const std::string parent = ParentFolder(path);
    if (parent.size() >= options_.output.size() && !IsFolder(parent)) MakeFolders(parent);
    const std::string target = FollowLink(path);
    OutputFile file(target,
                    fmt::format("{}/.tensorctl-{:016x}.partial", ParentFolder(target), Fingerprint64(item.name)));
    file.Write(bytes);
    file.Commit();
  }

 private:
  std::string Encode(const ItemOutcome& outcome) const {
    if (options_.pictures) return EncodeResultPicture(outcome.result(0), *options_.pictures);
    if (options_.results.size() == 1) return EncodeNpy(outcome.result(0));
    std::vector<NamedTensor> results(options_.results.size());
    for (size_t k = 0; k < results.size(); ++k) results[k] = {options_.results[k].name, outcome.result(k)};
    return EncodeNpz(results);
  }

  ResultOptions options_;
};

}  // namespace

std::string MirroredPath(std::string_view item_name) {
  std::string path;
  for (const std::string_view part : SplitText(item_name, '/')) {
    // An empty part comes from a leading or doubled slash. A name of its own cannot hold a slash, so %2F is free.
    path += (path.empty() ? "" : "/") + (part.empty() ? "%2F" : FileNameOf(part));
  }
  return path;
}

std::unique_ptr<ResultWriter> MakeFolderWriter(const ResultOptions& options) {
  return std::make_unique<FolderWriter>(options);
}

std::string DescribeOtherResults(const ResultOptions& options, FunctionRef<std::optional<std::string>()> next_name) {
  const std::string extension = ResultExtension(options);
  std::unordered_set<std::string> others;
  for (const std::string& path : PathsInFolder(options.output)) {
    if (path.ends_with(extension)) others.insert(path);
  }
  for (std::optional<std::string> name; !others.empty() && (name = next_name());)
    others.erase(MirroredPath(*name) + extension);
  std::erase_if(others, [&](const std::string& path) {
    const std::optional<FileStamp> stamp = StampOf(options.output + path);
    return !stamp || options.inputs.contains(stamp->identity);
  });
  if (others.empty()) return "";
  return fmt::format("{} holds {} of other items than this job's, such as {}", options.output,
                     Counted(std::ssize(others), "result"), *std::ranges::min_element(others));
}

}  // namespace tensorctl
