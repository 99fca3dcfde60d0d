// A fixture that looks into the ONNX and TFLite files that the program writes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/codecs/json.h"
#include "tests/cli/program.h"
#include "tests/kernels/random_tensors.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {

class Exporting : public ProgramTest {
 protected:
  // Writes net.pb: `x` [?,8,8,8], two convolutions with ReLUs in the scopes `first` and `second`, and their sum `y`.
  void PutConvolutions();

  // Those of the main graph, in order. A TFLite operator past its first version ends in ":VERSION".
  std::vector<std::string> OnnxOps(std::string_view name) const;
  std::vector<std::string> TfliteOps(std::string_view name) const;
  Json JsonOf(std::string_view arguments) const { return ParseJson(Ok(arguments)); }

  RandomTensors random_;
};

}  // namespace tensorctl
