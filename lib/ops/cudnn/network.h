// The stack of recurrent layers that a CudnnRNN op describes, and cuDNN's layout of its parameters in one vector:
//
//   for each layer and direction:  each gate's kernel, each gate's recurrent kernel, the projection if there is one
//   for each layer and direction:  each gate's bias, each gate's recurrent bias
#pragma once

#include "kernels/cpu/rnn.h"
#include "lib/graph/attr.h"

namespace tensorctl {

struct CudnnNetwork {
  // Takes the cell and the directions. The sizes start unknown.
  explicit CudnnNetwork(const AttrMap& attrs);

  cpu::RnnCell cell;
  int64_t directions;
  int64_t layers = kUnknownDim;
  int64_t inputs = kUnknownDim;
  int64_t units = kUnknownDim;
  int64_t outputs = kUnknownDim;  // Of one direction.

  bool is_known() const;
  // Refuses sizes that are 0, and an input_mode that has no input kernel.
  void Check(const AttrMap& attrs) const;

  // The rest needs known sizes. A pass is one direction of one layer, numbered layer * directions + direction.
  int64_t passes() const { return MultiplyDims(layers, directions); }
  int64_t gates() const { return cpu::GateCount(cell); }
  bool projects() const { return outputs < units; }
  int64_t InputsOf(int64_t pass) const { return pass < directions ? inputs : MultiplyDims(directions, outputs); }
  int64_t ParamCount() const;
  cpu::RnnOffsets OffsetsOf(int64_t pass) const;

 private:
  int64_t WeightsBefore(int64_t pass) const;
};

}  // namespace tensorctl
