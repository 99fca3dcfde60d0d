// Reads a model's checkpoint for validate: what goes wrong becomes a finding, and the checks go on.
#pragma once

#include <set>
#include <string>

#include "lib/analysis/checks/checks.h"

namespace tensorctl {

class CheckpointReader {
 public:
  explicit CheckpointReader(const CheckedModel& checked) : checked_(checked) {}

  // Null if it cannot be read. A fault that many keys share, such as a missing file, is reported once.
  Tensor Read(const std::string& key, const Node* variable, Severity severity);
  // The entries that no output needs. TensorFlow reads them all when it loads the model.
  void ReadRest();
  // TensorFlow 2's keys are mere positions, which another model's checkpoint has too. Its own record of names tells.
  void CheckOwner();

 private:
  const CheckedModel& checked_;
  std::set<std::string> keys_;    // That have been read.
  std::set<std::string> faults_;  // That have been reported.
};

}  // namespace tensorctl
