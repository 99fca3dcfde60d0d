// A fixture whose folder also has the models of testdata/exports.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/cli/program.h"

namespace tensorctl {

class ExportTest : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    using enum std::filesystem::copy_options;
    std::filesystem::copy("testdata/exports", Path(""), recursive | skip_existing);
  }

  nlohmann::json Json(const std::string& arguments) const {
    return nlohmann::json::parse(Call(arguments + " --json").out);
  }

  // One member of each object in a list.
  static std::vector<nlohmann::json> Column(const nlohmann::json& list, const char* key) {
    std::vector<nlohmann::json> column;
    for (const nlohmann::json& item : list) column.push_back(item.at(key));
    return column;
  }
};

}  // namespace tensorctl
