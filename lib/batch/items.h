// Where the items of a job come from. Listing them is quick and in order; reading one is left to any thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/codecs/tensor_file.h"
#include "lib/feeds/media.h"

namespace tensorctl {

struct Item {
  std::string name;               // A file's path, or a row's number. No other item of its source has it.
  uint64_t content = 0;           // A hash of a row, so that resuming notices a change.
  int64_t line = 0;               // Of a row of text, for messages.
  bool lacks_batch_axis = false;  // Known to, whatever the model declares.
  bool may_be_image = false;
  bool is_record = false;  // Of a TFRecord file.
  // Gives named values, or one with no name. Whatever is wrong with the item is thrown here.
  std::function<std::vector<TensorSource>()> open;
};

class ItemSource {
 public:
  virtual ~ItemSource() = default;

  virtual std::optional<Item> Next() = 0;
  // The share of the items that has been listed, from 0 to 1; 0 if there is no telling.
  virtual double progress() const = 0;
  // Whether Next() may have to wait for someone to type.
  virtual bool may_block() const { return false; }
};

// An --each argument.
struct SourceArgument {
  std::string input;   // Empty if the items' own names say which inputs they are for.
  std::string source;  // A folder, a glob, @list, a file of rows, or "-".
};

// Files pair up by stem and rows by position. The values of a source with an input are named after that input.
std::unique_ptr<ItemSource> OpenItems(const std::vector<SourceArgument>& arguments, const PixelOptions& pixels);

// JSON Lines, CSV and TFRecord, going by the file's name.
bool IsRowFile(std::string_view path);
// The rows of such files, of one .npy file, or of "-" as JSON Lines.
std::unique_ptr<ItemSource> OpenRows(std::vector<std::string> paths);

}  // namespace tensorctl
