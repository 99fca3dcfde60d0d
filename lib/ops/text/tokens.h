// What TensorFlow Text's tokenizers give: a row of tokens for each input, and where in the input each one lies.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/op.h"
#include "lib/ops/sparse/row_splits.h"

namespace tensorctl {

struct TokenRows {
  std::vector<std::string> texts;
  std::vector<int64_t> ids;  // Only from a tokenizer that has a vocabulary of its own.
  std::vector<int64_t> begins;
  std::vector<int64_t> ends;
  RowSplits splits = {0};

  void Add(std::string text, size_t begin, size_t end);
  // `token` is a part of `input`.
  void AddPart(std::string_view input, std::string_view token);
  void EndRow() { splits.push_back(std::ssize(begins)); }
};

// Every output is a vector whose length depends on data, except that one has the splits of `rows` rows.
void InferRaggedOutputs(InferContext& c, int splits_output, int64_t rows);

// The number of rows that input `i` is the splits of.
int64_t RowsOfSplits(const InferContext& c, int i);

// Makes output `i` that vector, in the output's own integer dtype.
void SetIntegers(RunContext& r, int i, std::vector<int64_t> values);

}  // namespace tensorctl
