// A graph as its file states it: nothing is checked, ordered or given defaults, so that it can be
// written back. lib/analysis/flow.h is the form that gets analysed and run.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/graph/attr.h"

namespace tensorctl {

struct Node {
  std::string name;
  std::string op;  // An op type, or the name of one of the graph's functions.
  // "node", "node:1" or "^node". In a function: "argument", "node:output_name:0" or "^node".
  std::vector<std::string> inputs;
  AttrMap attrs;
  std::string device;
  std::string uninterpreted;  // The fields that we have no use for, in protobuf's wire format.
  int line = 0;               // In a text file; 0 if it is not known.
};

struct Function {
  struct Argument {
    std::string name;
    DType dtype = DType::kUnknown;
    // In a function that is generic, the attributes that give the dtype and length of the argument.
    std::string type_attr;
    std::string number_attr;
    std::string type_list_attr;
    std::string uninterpreted;
  };

  std::string name;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Node> nodes;
  std::map<std::string, std::string> returns;          // From an output's name to a tensor of the body.
  std::map<std::string, std::string> control_returns;  // To the nodes that run for their effects.
  AttrMap attrs;
  std::string uninterpreted;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Function> functions;
  int producer_version = 0;
  std::string uninterpreted;
};

// One of a top-level node's inputs, or a user's name for a tensor. It points into the parsed text.
struct TensorName {
  static constexpr int kControl = -1;

  std::string_view node;
  int output = 0;  // kControl for "^node".

  // Text whose last colon is not followed by a number is all node name.
  static TensorName Parse(std::string_view text);

  bool operator==(const TensorName&) const = default;
};

// "node:0" or "^node".
std::string ToString(const TensorName& name);

}  // namespace tensorctl
