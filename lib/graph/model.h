// Everything that a model's files say, whatever their format.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/base/file_stamp.h"
#include "lib/base/quantization.h"
#include "lib/graph/checkpoint.h"
#include "lib/graph/graph.h"

namespace tensorctl {

struct Signature {
  struct Entry {
    std::string key;     // A sparse tensor is three entries: "key/indices", "key/values" and "key/dense_shape".
    std::string tensor;  // "node:0"
    DType dtype = DType::kUnknown;
    Shape shape = Shape::Unknown();
  };

  std::string key;
  std::string method;
  std::vector<Entry> inputs;
  std::vector<Entry> outputs;
};

// A variable of a TensorFlow 2 model, whose graph and checkpoint know it by names that the exporter made up.
struct SavedVariable {
  std::string name;                // From the one that its author gave it. Only a copy has the same as another.
  std::string key;                 // In the checkpoint.
  std::vector<std::string> nodes;  // Those at the top level that start with its value. Functions use the last.
  std::string given_name;          // Exactly as it was saved, so another may have it too. Empty if none was.
  bool is_copy = false;            // Keras 3 may store a weight a second time.
};

// A layer that the file itself lists, as a Keras file does.
struct ListedLayer {
  std::string name;  // Of the node that gives its results, and of the scope that has its other nodes.
  std::string type;
  std::vector<std::string> outputs;  // "node:k"
  std::vector<std::string> inputs;   // The names of the layers that feed it.
  int64_t parameters = 0;
};

struct Model {
  std::string path;              // As the user gave it.
  std::string file;              // The one that holds the graph.
  std::set<FileIdentity> files;  // All that it was read from.
  std::string format;            // For people: "binary GraphDef".
  Graph graph;
  std::vector<Signature> signatures;
  std::vector<std::string> functions;  // The Python functions of which a signature can be made when it is loaded.
  std::vector<std::string> tags;
  // From other names for tensors, such as a layer's, to "node:k". For formats whose own names are not those of nodes.
  std::map<std::string, std::string, std::less<>> aliases;
  std::vector<ListedLayer> layers;
  std::vector<std::string> weights;   // The constants that were variables in the file, if it lists its layers.
  std::vector<std::string> warnings;  // What its reader had to assume.
  std::map<std::string, Quantization, std::less<>> quantizations;  // By "node:k".
  bool may_reorder_axes = false;  // An inner tensor may have other axes than the one that it is named after.
  // The names of the classes along an output ("node:k"), if the file has them. Null if it has none at all.
  std::function<std::vector<std::string>(std::string_view tensor)> labels;

  // Null if the model has no checkpoint, or none was found.
  std::shared_ptr<const Checkpoint> checkpoint;
  std::vector<SavedVariable> variables;
  // The saver's node that restores every variable; empty if the files name none.
  std::string restore_op;
  // The nodes that the files say to run before anything else: a SavedModel's init op, table initializers.
  std::vector<std::string> init_ops;

  // The only folder whose files the graph's ops may read.
  std::string folder;
  // From a string tensor ("node:0") to the path of the asset file that it is to hold.
  std::map<std::string, std::string> assets;
  std::shared_ptr<const void> storage;  // Keeps the model's files in being, if they were unpacked from an archive.

  // Null unless the file says what the integers of that "node:k" stand for.
  const Quantization* QuantizationOf(std::string_view tensor) const {
    const auto found = quantizations.find(tensor);
    return found != quantizations.end() ? &found->second : nullptr;
  }
};

}  // namespace tensorctl
