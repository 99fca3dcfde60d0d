// Runs networks of every family that LiteRT's reference kernels have answered. make_cases.py makes the archive.
#include <filesystem>

#include "lib/base/function_ref.h"
#include "lib/base/input_file.h"
#include "lib/codecs/json.h"
#include "lib/formats/archive/archives.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

class RecordedTflite : public ProgramTest {
 protected:
  // `check` gets a model's path, and the words that make a run compare its results.
  static void ForEvery(size_t step, FunctionRef<void(const std::string&, const std::string&)> check) {
    Archives archives;
    const std::string folder = std::filesystem::absolute(archives.Resolve("testdata/tflite/cases.tar.gz"));
    const std::vector<std::string> names = ListFolder(folder);
    ASSERT_GT(names.size(), 400);
    for (size_t i = 0; i < names.size(); i += step) {
      SCOPED_TRACE(names[i]);
      const std::string at = fmt::format("{}/{}/", folder, names[i]);
      const Json spec = ParseJson(MapFile(at + "case.json").view);
      const std::string flags = fmt::format("--feed {}feeds.npz --rtol {} --atol {} --expect {}", at,
                                            spec["rtol"].dump(), spec[spec["steps"] > 0 ? "steps" : "atol"].dump(), at);
      check(at + "model.tflite", flags + "expected.npz");
      if (spec.contains("stream"))
        check(at + "model.tflite", fmt::format("{}last.npz --steps {}", flags, spec["stream"]["calls"].dump()));
    }
  }
};

TEST_F(RecordedTflite, GivesLiteRtsAnswers) {
  ForEvery(1, [&](const std::string& model, const std::string& flags) { Ok(fmt::format("run {} {}", model, flags)); });
}

TEST_F(RecordedTflite, GivesThemHoweverItIsRun) {
  ForEvery(5, [&](const std::string& model, const std::string& flags) {
    for (const char* way : {"--device emulated --verify-passes", "--no-optimize", "--simd plain --threads 1"})
      Ok(fmt::format("run {} {} {}", model, flags, way));
  });
}

TEST_F(RecordedTflite, GivesThemOnceConverted) {
  ForEvery(5, [&](const std::string& model, const std::string& flags) {
    Ok(fmt::format("convert {} out.pb --optimize", model));
    Ok("run out.pb " + flags);
  });
}

}  // namespace
}  // namespace tensorctl
