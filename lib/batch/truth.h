// The right answers for a job's items.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/sources/item.h"

namespace tensorctl {

// Gives numbers as float64, or a class's name. It is called for each item in order, with its id and its place among
// them, and throws if there is no answer for it.
using TruthSource = std::function<Tensor(const Item& item, const std::string& id, int64_t position)>;

// The item's own value of that name, or that feature of its tf.Example.
TruthSource TruthUnderKey(std::string key);

// The class of a file is the folder that it lies in: the outermost below `source`, if that is itself a folder.
std::string ClassFolderOf(const std::string& source, const std::string& item_name);

struct TruthFile {
  TruthSource source;
  std::optional<int64_t> rows;  // If they pair with the items by position.
};

// Rows of one value pair by position. Rows of more start with an item's id, or its file's name or stem.
TruthFile OpenTruthFile(const std::string& path);

}  // namespace tensorctl
