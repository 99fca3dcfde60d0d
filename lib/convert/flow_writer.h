// Undoes what BuildFlow did to each node: resources are references again where they were, and raised loops are frames.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "lib/analysis/traces.h"
#include "lib/convert/draft.h"
#include "lib/convert/function_writer.h"

namespace tensorctl {

// A tensor of a flow, in a draft.
struct Written {
  Port port;
  std::vector<int> waits;         // What its readers wait for, in the place of a node that was left out.
  DType dtype = DType::kUnknown;  // As TensorFlow has it. For a reference, the dtype that it refers to.
  bool may_be_reference = false;
};

struct WrittenFlow {
  std::vector<Written> outputs;
  std::vector<int> targets;
};

class FlowWriter {
 public:
  // `prefix` is taken off the front of names.
  FlowWriter(Draft& draft, FunctionWriter& functions, std::string prefix)
      : draft_(draft), functions_(functions), prefix_(std::move(prefix)) {}

  // With no `arguments`, each input is written as the node that it came from.
  WrittenFlow Write(const Flow& flow, std::span<const Written> arguments);

  // A tensor that needs nothing else to be waited for.
  Port Settled(const Written& tensor);
  // A node that hands the tensors on: an Identity, or an IdentityN.
  int Forward(const std::string& name, std::span<const Written> tensors);

 private:
  // What a node of a flow has become.
  struct Placed {
    std::vector<Written> outputs;
    int node = -1;  // If it was left out, waiting for it means waiting for its first output.
  };

  // In a loop's frame, a node runs once in each iteration only if it depends on something that changes.
  struct Gate {
    int id = 0;  // 0 outside any loop.
    Written pivot;
  };

  Placed Place(const FlowNode& node, std::vector<Written> inputs, std::vector<int> controls);
  Placed PlaceFrame(const FlowNode& loop, const LoopFrame& frame, const std::vector<Written>& inputs,
                    const std::vector<int>& controls);
  WrittenFlow WriteGated(const Flow& part, std::span<const Written> arguments, const Written& pivot, int gate);
  DraftNode Stated(const std::string& name, const Origin& origin, const OpDef* op, AttrMap attrs) const;
  DraftNode Routing(const Origin& origin, const std::string& loop, OpHandle op, const Written& data) const;
  int Emit(DraftNode node, std::span<const Written> inputs, std::vector<int> controls);
  std::vector<int> Await(const Written& tensor);

  Draft& draft_;
  FunctionWriter& functions_;
  std::string prefix_;
  Gate gate_;
  int gate_count_ = 0;
  std::unordered_map<int, int> gates_;  // By node of the draft.
  std::map<Port, int> sides_;           // The Identity that stands for an output of a Switch.
};

}  // namespace tensorctl
