// A fixture for the tests of data in and out: small models, and a copy of testdata/data.
#pragma once

#include <filesystem>
#include <string>

#include "lib/base/error.h"
#include "tests/cli/program.h"

namespace tensorctl {

class DataTest : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    using Options = std::filesystem::copy_options;
    std::filesystem::copy("testdata/data", Path(""), Options::recursive | Options::skip_existing);
    PutGraph("sub.json", Input("a", "float32", "[null]") + Input("b", "float32", "[null]"), "Sub", R"("a", "b")");
    PutEcho("vector.json", "float32", "[null, 3]");
    PutEcho("text.json", "string", "[null]");
    PutEcho("count.json", "int32", "[null]");
  }

  static std::string Input(std::string_view name, std::string_view dtype, std::string_view shape) {
    return fmt::format(R"({{"id": "{}", "op": "placeholder", "dtype": "{}", "shape": {}}}, )", name, dtype, shape);
  }

  static std::string Op(std::string_view name, std::string_view op, std::string_view inputs) {
    return fmt::format(R"({{"id": "{}", "op": "{}", "inputs": [{}]}}, )", name, op, inputs);
  }

  // Its output y is that op, after those nodes.
  void PutGraph(std::string_view name, std::string_view nodes, std::string_view op, std::string_view inputs,
                std::string_view outputs = R"("y": "y")") const {
    Put(name,
        fmt::format(
            R"({{"tensorctl_graph": 1, "nodes": [{}{{"id": "y", "op": "{}", "inputs": [{}]}}], "outputs": {{{}}}}})",
            nodes, op, inputs, outputs));
  }

  void PutEcho(std::string_view name, std::string_view dtype, std::string_view shape) const {
    PutGraph(name, Input("x", dtype, shape), "Identity", R"("x")");
  }

  // Runs that, expects the status, and gives each item's y, or "!" for an error, with spaces between them.
  std::string Ys(std::string_view arguments, int status = 0) {
    const Outcome outcome = Call(fmt::format("run {}", arguments));
    EXPECT_EQ(outcome.status, status) << arguments << ": " << outcome.err;
    messages_ = outcome.err;
    std::string ys;
    for (size_t start = 0, end = 0; (end = outcome.out.find('\n', start)) != std::string::npos; start = end + 1) {
      const size_t y = outcome.out.find("{\"y\": ", start);
      const size_t braces = y == start ? 1 : 2;
      ys += (ys.empty() ? "" : " ") + (y < end ? outcome.out.substr(y + 6, end - braces - y - 6) : "!");
    }
    return ys;
  }

  bool HasParquet() const { return Call("run vector.json --each rows.parquet").status != 4; }

  std::string messages_;  // Of the last Ys.
};

}  // namespace tensorctl
