// A TensorFlow 2 SavedModel's record of its Python objects: who owns each variable, and what each function captures.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/graph/graph.h"

namespace tensorctl {

// It points into the message.
class ObjectGraph {
 public:
  // The field numbers of SavedObject's `kind`.
  enum class Kind {
    kOther = 0,
    kUser = 4,
    kAsset = 5,
    kFunction = 6,
    kVariable = 7,
    kTrace = 8,
    kConstant = 9,
    kResource = 10
  };

  struct Object {
    Kind kind = Kind::kOther;
    std::string_view details;  // The message of that kind.
    std::vector<std::pair<std::string_view, int>> children;
    int parent = -1;        // On the shortest way from the root.
    std::string_view name;  // In that parent.
    std::string node;       // The top-level node that a call passes for it, if any does.
  };

  // One trace of a function.
  struct Trace {
    std::vector<int> captures;  // Objects, which are its last arguments.
    std::string_view inputs;    // StructuredValues.
    std::string_view outputs;
  };

  ObjectGraph(std::string_view message, const Graph& graph);

  const Object& operator[](int id) const { return objects_[id]; }
  // Those that can be reached from the root, the nearest first.
  std::span<const int> reachable() const { return reachable_; }
  int ChildOf(int id, std::string_view name) const;  // -1 if it has none.
  // The attributes that lead to it from the root.
  std::vector<std::string_view> PathOf(int id) const;
  // Where TensorFlow saves a variable's value.
  std::string CheckpointKeyOf(int id) const;
  // Null for a function of the library that no object names.
  const Trace* FindTrace(std::string_view function) const;

 private:
  void FindParents();
  void BindNodes(const Graph& graph);

  std::vector<Object> objects_;
  std::vector<int> reachable_;
  std::map<std::string_view, Trace> traces_;
};

}  // namespace tensorctl
