// The table of formats that can be written.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/codecs/numpy.h"
#include "lib/graph/model.h"

namespace tensorctl {

struct WriteOptions {
  std::string path;       // "-" is standard output.
  std::string format;     // A writer's name. Empty goes by the path's extension.
  bool replaces = false;  // Whether a folder that holds a model may be replaced.
  // The message that the model was read from, if nothing has changed since. It has every bit, even those that a Graph
  // has no place for.
  Bytes graph_def;
};

struct WrittenModel {
  uint64_t bytes = 0;
  std::vector<std::string> losses;  // What the format could not carry.
  std::vector<std::string> notes;   // What whoever loads it has to know.
};

// The formats of other runtimes, which lib/export writes after the passes.
enum class ExportFormat { kNone, kOnnx, kTflite };

struct ModelWriter {
  std::string_view name;
  std::string_view extensions;  // Between spaces, the usual one first. "/" for a folder.
  // Writes it whole or not at all. Null for an export, and for a format of tensors alone.
  WrittenModel (*write)(const Model&, const WriteOptions&) = nullptr;
  // Refuses, before any work is done, to write a model there. May be null.
  void (*check)(const WriteOptions&) = nullptr;
  bool needs_frozen = false;  // Whether variables must have become constants, even if there is no checkpoint.
  // Null for a format that cannot hold bare tensors.
  std::string (*encode_tensors)(std::span<const NamedTensor>) = nullptr;
  bool holds_one_tensor = false;
  ExportFormat exports = ExportFormat::kNone;

  bool holds_graph() const { return write != nullptr || exports != ExportFormat::kNone; }
};

// A format that is unknown, or a path that names none, is a usage error.
const ModelWriter& FindWriter(const WriteOptions& options);

// "pb|pbtxt|..."
const char* WriterNames();

// With no format named, a folder gets a file per tensor.
void WriteTensorSet(std::span<const NamedTensor> tensors, const WriteOptions& options);

}  // namespace tensorctl
