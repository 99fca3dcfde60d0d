// What is written for an item: a line of a table, or a file in a folder.
#pragma once

#include <string>
#include <vector>

#include "lib/batch/runner.h"

namespace tensorctl {

enum class ResultForm { kJsonLines, kCsv, kFolder };

// From --output, where "-" is JSON Lines. Any other extension is a usage error.
ResultForm ResultFormOf(const std::string& path);

// A classifier's answer in place of its scores.
struct TopClasses {
  int64_t count = 0;  // 0 leaves the results as they are.
  std::vector<std::string> labels;
  bool are_labels_packed = false;  // They came with the model.

  std::vector<std::string> Names() const;  // Of the results that Of gives.
  std::vector<NamedTensor> Of(const Tensor& scores) const;
};

std::string JsonLine(const ItemOutcome& outcome);
std::string CsvHeader(const std::vector<std::string>& result_names);
std::string CsvLine(const ItemOutcome& outcome, size_t result_count);

// The item's name with .npy or .npz after it, changed where it must be to stay inside the folder. Two names never give
// one path.
std::string MirroredPath(std::string_view item_name, size_t result_count);

// The file appears whole. A temporary one that a killed process leaves is taken up by the next attempt.
void WriteResultFile(const std::string& folder, std::string_view item_name, const std::vector<NamedTensor>& results);

}  // namespace tensorctl
