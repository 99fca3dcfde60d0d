// The interface of the module that reads and writes Parquet through Arrow. Arrow's C++ library cannot be opened on
// first use, but a module that links it can. The two sides have their own C++ runtimes, so only plain data crosses,
// and no exception.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorctl::arrow_plugin {

// Some rows of a column. Its pointers are valid until the next call.
struct Column {
  enum Kind : char { kUnread, kFloat, kSigned, kUnsigned, kBool, kText, kBytes, kDecimalText };

  const char* name = nullptr;
  Kind kind = kUnread;
  int width = 0;  // Of a value, in bytes.
  // For each level of lists, and then for strings: where each element starts in the next level, and where the last
  // ends.
  int depth = 0;
  const int64_t* const* offsets = nullptr;
  const void* values = nullptr;
  const uint8_t* is_null = nullptr;  // By row, if any is. A row with a null inside it counts.

  bool has_strings() const { return kind >= kText; }
};

struct Batch {
  int64_t rows = 0;
  int column_count = 0;
  const Column* columns = nullptr;
};

// A function that returns text has failed, and says why.
class Reader {
 public:
  virtual ~Reader() = default;

  // It takes over the descriptor. `schema` gets the columns' names and no rows, but their number.
  virtual const char* Open(int descriptor, Batch& schema) = 0;
  virtual const char* Select(const uint8_t* is_wanted) = 0;  // By column. It comes before the first batch.
  virtual const char* Next(Batch& batch) = 0;                // No rows at the end.
};

class Writer {
 public:
  using Sink = bool (*)(void* context, const char* bytes, size_t size);

  virtual ~Writer() = default;

  virtual const char* Write(const Batch& row_group) = 0;  // The first one gives the schema.
  virtual const char* Close() = 0;
};

}  // namespace tensorctl::arrow_plugin

extern "C" {
[[gnu::visibility("default")]] tensorctl::arrow_plugin::Reader* TensorctlNewParquetReader();
[[gnu::visibility("default")]] tensorctl::arrow_plugin::Writer* TensorctlNewParquetWriter(
    tensorctl::arrow_plugin::Writer::Sink sink, void* context);
}
