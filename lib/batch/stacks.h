// Outputs that are made from a spool, piece by piece.
#pragma once

#include <string>
#include <vector>

#include "lib/base/output_file.h"
#include "lib/batch/results.h"
#include "lib/batch/spool.h"

namespace tensorctl {

// A spool, and what a first pass over it has found.
struct Stack {
  struct Texts {
    size_t longest = 1;
    bool are_utf8 = true;

    void Add(std::string_view text);
  };

  struct Keys : Texts {
    bool are_integers = true;  // Or null, as are the next.
    bool are_numbers = true;
    bool has_nulls = false;
  };

  std::string spool;
  SpoolFormat format;
  TableColumns columns;
  std::vector<ResultColumn> results;

  int64_t rows = 0;
  int64_t failed = 0;
  bool are_ids_row_numbers = true;
  Texts ids;
  Texts errors;
  std::vector<Keys> keys;
  std::vector<ResultLayout> layouts;  // Float32 scalars if every item failed. An axis that varies is unknown.
  std::vector<Texts> strings;         // By result.
};

// An item that failed keeps its row, which is NaN, 0 or empty.
void WriteStackedNpy(const Stack& stack, OutputFile& file);
// Ids that are not the rows' numbers, keys, and any errors are arrays too.
void WriteStackedNpz(const Stack& stack, OutputFile& file);
// A result of several values is a list. Those of an item that failed are null.
void WriteStackedParquet(const Stack& stack, OutputFile& file);

}  // namespace tensorctl
