// What a job holds of its results until it can write one array, archive or Parquet file, whose header needs them all.
// Its version is the progress record's. An item is:
//
//   flags    1 if it failed, 2 if layouts follow
//   keys     where the output has them: the id, then each kept key as its kind and its text
//   error    if it failed. Otherwise:
//   layouts  unless they are those of the last item that had results: each result's dtype, rank and dimensions
//   values   each result's elements, as they are in memory or as texts
//
// Numbers are protobuf's varints, and a text is its length and its bytes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/batch/outcome.h"
#include "lib/codecs/byte_stream.h"

namespace tensorctl {

struct SpoolFormat {
  size_t result_count = 0;
  bool has_keys = false;
  size_t kept_count = 0;
};

struct ResultLayout {
  DType dtype = DType::kUnknown;
  Shape shape;

  bool operator==(const ResultLayout&) const = default;
};

// `previous` is as ResultWriter::Append has it.
void AppendToSpool(const SpoolFormat& format, const ItemOutcome& outcome, const ItemOutcome* previous,
                   std::string& bytes);

class SpoolReader {
 public:
  SpoolReader(const std::string& path, const SpoolFormat& format);

  // False at the end. The members are those of that item.
  bool Next();

  std::string id;
  std::vector<Key> kept;
  std::string error;
  bool has_new_layouts = false;
  std::vector<ResultLayout> layouts;              // Of the last item that had results.
  std::vector<std::string> numbers;               // By result: the bytes of its elements.
  std::vector<std::vector<std::string>> strings;  // By result.

 private:
  void Take(size_t count, std::string& bytes);
  uint64_t TakeNumber();
  void TakeText(std::string& text) { Take(TakeNumber(), text); }
  void TakeLayouts();

  std::unique_ptr<ByteStream> file_;
  SpoolFormat format_;
  std::vector<int64_t> sizes_;
};

}  // namespace tensorctl
