// Runs networks that Keras 1, 2 and 3 have saved and answered. pack_cases.py makes the archive.
#include <filesystem>

#include "lib/base/input_file.h"
#include "lib/codecs/json.h"
#include "lib/formats/archive/archives.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

class RecordedNetworks : public ProgramTest {
 protected:
  // `check` gets the words that name a model, and those that make a run compare its results.
  template <class Check>
  void ForEvery(size_t step, Check check) {
    Archives archives;
    const std::string folder = std::filesystem::absolute(archives.Resolve("testdata/keras/cases.tar.gz"));
    const std::vector<std::string> names = ListFolder(folder);
    ASSERT_GT(names.size(), 500);
    for (size_t i = 0; i < names.size(); i += step) {
      SCOPED_TRACE(names[i]);
      const std::string at = fmt::format("{}/{}/", folder, names[i]);
      const Json spec = ParseJson(MapFile(at + "case.json").view);
      std::string model = at + spec["model"].get<std::string>();
      if (spec.contains("checkpoint")) model += " --checkpoint " + at + spec["checkpoint"].get<std::string>();
      check(model, fmt::format("--feed {0}feeds.npz --expect {0}expected.npz --rtol {1} --atol {2}", at,
                               spec["rtol"].dump(), spec["atol"].dump()));
    }
  }
};

TEST_F(RecordedNetworks, GiveKerasAnswers) {
  ForEvery(1, [&](const std::string& model, const std::string& flags) { Ok(fmt::format("run {} {}", model, flags)); });
}

TEST_F(RecordedNetworks, GiveThemOnAnotherDeviceAndOnceConverted) {
  ForEvery(11, [&](const std::string& model, const std::string& flags) {
    Ok(fmt::format("run {} {} --device emulated --verify-passes", model, flags));
    Ok(fmt::format("convert {} out.pb --optimize", model));
    Ok("run out.pb " + flags);
  });
}

TEST_F(RecordedNetworks, GiveThemAsOnnxAndTflite) {
  int written = 0;
  int tried = 0;
  ForEvery(3, [&](const std::string& model, const std::string& flags) {
    for (const char* file : {"out.onnx", "out.tflite"}) {
      const Outcome outcome = Call(fmt::format("convert {} {}", model, file));
      ++tried;
      if (outcome.status == 4) continue;
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      Ok(fmt::format("run {} {}", file, flags));
      ++written;
    }
  });
  EXPECT_GT(written, 0.9 * tried);
}

}  // namespace
}  // namespace tensorctl
