// A fixture that runs the real program in a scratch folder.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>

#include "lib/graph/model.h"

namespace tensorctl {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

class ProgramTest : public testing::Test {
 protected:
  // The folder starts with a copy of testdata/formats.
  void SetUp() override;
  void TearDown() override;

  std::string Path(std::string_view name) const;
  void Put(std::string_view name, std::string_view content) const;
  void PutModel(std::string_view name, const Model& model) const;
  std::string Get(std::string_view name) const;

  // `arguments` are read by a shell, after `before`.
  Outcome Call(std::string_view arguments, std::string_view before = "") const;
  // A whole line of bash, with the program on its PATH. `out` has both streams but no progress bar.
  Outcome AtTerminal(const std::string& command) const;
  // Expects success, and returns the output without its last newline.
  std::string Ok(std::string_view arguments) const;
  // Expects that status, and returns the message.
  std::string Refused(std::string_view arguments, int status = 3) const;
  // The same for input past a limit. A refusal that comes late, or after much allocation, is status 5 instead.
  std::string RefusedAtOnce(std::string_view arguments, int status = 3) const;

 private:
  std::string folder_ = testing::TempDir() + "tensorctl-XXXXXX";
};

}  // namespace tensorctl
