// How the outcomes of a job are written: as a table, a stack, or files in a folder.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/base/file_stamp.h"
#include "lib/batch/outcome.h"
#include "lib/batch/result_picture.h"

namespace tensorctl {

enum class ResultForm { kJsonLines, kCsv, kNpy, kNpz, kParquet, kFolder };

// From --output, where "-" is JSON Lines. Any other extension is a usage error.
ResultForm ResultFormOf(const std::string& path);

struct ResultOptions {
  std::string output;
  std::vector<ResultColumn> results;
  std::vector<std::string> kept;
  std::optional<PictureEncoding> pictures;  // In place of NumPy files in a folder.
  std::set<FileIdentity> inputs;            // No result may replace one of these.
};

// The columns of a table, of which no two have one name: "outputs." goes before a result's until it is free, and
// "inputs." before a key's. A key called id is the first column, and is not among the others.
struct TableColumns {
  explicit TableColumns(const ResultOptions& options);

  bool keeps_id = false;
  std::vector<std::pair<size_t, std::string>> keys;  // Each with its place among those that are kept.
  std::vector<std::string> results;
};

class ResultWriter {
 public:
  virtual ~ResultWriter() = default;

  virtual std::string Header() const { return ""; }
  // Appends what the journal is to hold for an item. Threads call it side by side, each for a run of items: `previous`
  // is null for the first. What it throws as bad input is the item's failure.
  virtual void Append(const Item& item, const ItemOutcome& outcome, const ItemOutcome* previous,
                      std::string& bytes) const = 0;
  // Sees the outcomes in order, before they are counted. What it throws ends the job.
  virtual void Check(const ItemOutcome& /*outcome*/) {}

  // Whether the journal holds a spool, from which the output is made at the end.
  virtual bool has_spool() const { return false; }
  virtual void Convert(const std::string& /*spool*/, const std::string& /*path*/) const {}
};

std::unique_ptr<ResultWriter> MakeResultWriter(const ResultOptions& options);

// A usage error if that path leads to one of those files.
void RequireNoInput(const std::string& output, const std::set<FileIdentity>& inputs);

// For MakeResultWriter.
std::unique_ptr<ResultWriter> MakeStackWriter(const ResultOptions& options);
std::unique_ptr<ResultWriter> MakeFolderWriter(const ResultOptions& options);

}  // namespace tensorctl
