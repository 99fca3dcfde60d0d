// What is known of TensorFlow's ops that have no row. They come in large families that only their names give away.
// None of it applies to an op that has a row, so a new row never matches by accident.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/ops/category.h"

namespace tensorctl {

// An op can serve several.
enum class OpPurpose : uint8_t {
  kPipeline,      // Part of an input pipeline: a dataset, an iterator, a queue or a reader.
  kPipelineEnd,   // Hands a pipeline's tensors to the model.
  kGradient,      // Part of a backward pass.
  kOptimizer,     // Updates the variable that is its input 0.
  kFillTable,     // Gives a table its entries.
  kPython,        // Calls code that is not in the file.
  kStableHlo,     // Holds a whole program, compiled from JAX.
  kSummary,       // Records for TensorBoard.
  kSave,          // Writes a checkpoint, under the keys that are its input 1.
  kWriteState,    // Writes a checkpoint or any other state to a file.
  kWriteFile,     // Writes its input to a file.
  kFileAccess,    // Touches whatever file the graph names, and is not part of a saver.
  kHousekeeping,  // Saves, initializes, summarizes or trains, so nothing that follows from it is an output.
};

// Whether the op has no row, and is known to serve that purpose.
bool IsUnsupportedOpFor(OpPurpose purpose, std::string_view op);

// For CategoryOf, which has found no row.
OpCategory CategoryOfUnsupported(std::string_view op);

}  // namespace tensorctl
