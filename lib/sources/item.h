// An item of a job. Listing items is quick and in order; reading one is left to any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/codecs/tensor_file.h"

namespace tensorctl {

// The columns of a table.
struct Header {
  std::vector<std::string> names;
  std::vector<bool> is_numeric;  // As far as the first rows show.
  uint64_t hash = 0;             // Of whatever gives a row its meaning.
};

// A value that is copied to the results as it was typed.
struct Key {
  enum Kind : uint8_t { kText, kJson };

  Kind kind = kText;  // kJson for anything but a string.
  std::string text;

  bool is_null() const { return kind == kJson && text == "null"; }
};

Key KeyOf(const TensorSource& value);

// Some columns of a table, by their places in its header.
struct PlainColumns {
  std::vector<int> numbers;
  std::vector<int64_t> widths;  // How many numbers each of those holds.
  int64_t row_size = 0;         // The sum of those.
  std::vector<int> keys;
};

struct Item;

// What neighbouring items share: a piece of a file, or a list of files. So an item costs no allocation.
class ItemBlock {
 public:
  virtual ~ItemBlock() = default;

  // Named values, or one with no name; of a table, one for each column. Whatever is wrong with the item is thrown here.
  virtual std::vector<TensorSource> Open(int64_t row) const = 0;

  // The fast way through a table, for items of this block: a row of numbers and of keys for each. False unless they are
  // all in order and those numbers are exact as doubles; Open then tells what is wrong.
  virtual bool ReadPlain(std::span<const Item> items, const PlainColumns& columns, double* numbers, Key* keys) const;

  // A hash of what the item depends on besides its name and `content`: a header, or a file's bytes.
  virtual uint64_t Meaning(int64_t /*row*/) const { return header ? header->hash : 0; }

  // Of an item that several sources give together.
  virtual std::span<const Item> parts() const { return {}; }

  // Whether its value is known to, whatever the model declares.
  virtual bool LacksBatchAxis(int64_t /*row*/) const { return false; }

  std::shared_ptr<const Header> header;  // Null unless it is a table.
  bool has_records = false;              // Of a TFRecord file.
};

struct Item {
  std::string name;      // A file's path, or a row's number. No other item of its source has it.
  uint64_t content = 0;  // A hash of a row, so that resuming notices a change.
  int64_t line = 0;      // Of a row of text, for messages.
  std::shared_ptr<const ItemBlock> block;
  int64_t row = 0;
  const std::string* input = nullptr;  // The NAME of --each NAME=SOURCE.

  std::vector<TensorSource> Open() const { return block->Open(row); }
  // The item of each source.
  std::span<const Item> parts() const { return block->parts().empty() ? std::span(this, 1) : block->parts(); }
};

class ItemSource {
 public:
  virtual ~ItemSource() = default;

  virtual std::optional<Item> Next() = 0;
  // The share of the items that has been listed, from 0 to 1; 0 if there is no telling.
  virtual double progress() const = 0;
  // Whether Next() may have to wait for someone to type.
  virtual bool may_block() const { return false; }
  // And nothing has been typed.
  virtual bool is_idle() const { return false; }
};

// How a column's name is compared where no name is exactly the one that is sought.
std::string FoldedName(const std::string& name);

}  // namespace tensorctl
