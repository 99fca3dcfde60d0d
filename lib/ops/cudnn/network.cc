#include "lib/ops/cudnn/network.h"

#include <algorithm>

namespace tensorctl {
namespace {

cpu::RnnCell CellNamed(std::string_view mode) {
  using enum cpu::RnnCell;
  return mode == "lstm" ? kLstm : mode == "gru" ? kGru : mode == "rnn_tanh" ? kTanh : kRelu;
}

}  // namespace

CudnnNetwork::CudnnNetwork(const AttrMap& attrs)
    : cell(CellNamed(attrs.String("rnn_mode"))), directions(attrs.String("direction") == "bidirectional" ? 2 : 1) {}

bool CudnnNetwork::is_known() const { return std::min({layers, inputs, units, outputs}) != kUnknownDim; }

void CudnnNetwork::Check(const AttrMap& attrs) const {
  Require(layers != 0, "it has no layer");
  Require(units != 0 && outputs != 0, "its layers have no units");
  Require(inputs != 0, "its input has no features");
  const std::string& mode = attrs.String("input_mode");
  if (mode == "skip_input") FailUnsupported("the input_mode skip_input is not supported");
  if (mode == "auto_select" && is_known() && inputs == outputs)
    FailUnsupported("the input_mode auto_select means skip_input at these sizes, which is not supported");
}

int64_t CudnnNetwork::WeightsBefore(int64_t pass) const {
  const auto weights_of = [&](int64_t of) {
    const int64_t kernels = MultiplyDims(gates(), AddDims(InputsOf(of), outputs));
    return MultiplyDims(units, AddDims(kernels, projects() ? outputs : 0));
  };
  const int64_t in_first_layer = std::min(pass, directions);
  return AddDims(MultiplyDims(in_first_layer, weights_of(0)),
                 MultiplyDims(pass - in_first_layer, weights_of(directions)));
}

int64_t CudnnNetwork::ParamCount() const {
  return AddDims(WeightsBefore(passes()), MultiplyDims(passes(), MultiplyDims(2 * gates(), units)));
}

cpu::RnnOffsets CudnnNetwork::OffsetsOf(int64_t pass) const {
  const int64_t rows = gates() * units;
  const int64_t kernel = WeightsBefore(pass);
  const int64_t recurrent = kernel + rows * InputsOf(pass);
  return {kernel, recurrent, recurrent + rows * outputs, WeightsBefore(passes()) + pass * 2 * rows};
}

}  // namespace tensorctl
