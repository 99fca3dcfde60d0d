// Runs the commands that the manual shows, at a terminal, in a folder that has a copy of testdata/.
//   ```sh       Each line that calls tensorctl or ./dev run must succeed.
//   ```console  Each line after "$ " must succeed and print what follows it, where "..." stands for any text.
//   ```text     What the first command of the block before prints.
#include <fnmatch.h>

#include <cstdlib>
#include <filesystem>
#include <regex>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

struct Example {
  std::string command;
  std::string output = "...";
};

std::vector<Example> ExamplesIn(const std::string& page) {
  const std::string text = std::regex_replace(std::string(MapFile(page).view), std::regex("\\\\\n"), "");
  std::vector<Example> examples;
  std::string_view block;
  size_t first_of_block = 0;
  for (const std::string_view line : SplitText(text, '\n')) {
    if (line.starts_with("```")) {
      block = line.substr(3);
      if (block == "sh") first_of_block = examples.size();
      if (block == "text") examples.at(first_of_block).output.clear();
    } else if (block == "sh" && line.starts_with("tensorctl ")) {
      examples.push_back({std::string(line)});
    } else if (block == "sh" && line.starts_with("./dev run ")) {
      examples.push_back({"tensorctl" + std::string(line.substr(line.find(' ')))});
    } else if (block == "console" && line.starts_with("$ ")) {
      examples.push_back({std::string(line.substr(2)), ""});
    } else if (block == "console" || block == "text") {
      examples.at(block == "text" ? first_of_block : examples.size() - 1).output.append(line) += '\n';
    }
  }
  return examples;
}

// The last digits depend on the machine's instruction set.
std::string Rounded(std::string text) {
  static const std::regex long_number(R"(\d+\.\d{4,}(e-?\d+)?)");
  std::string rounded;
  for (std::smatch match; std::regex_search(text, match, long_number); text = match.suffix())
    rounded += fmt::format("{}{:.3g}", match.prefix().str(), std::stod(match.str()));
  return rounded + text;
}

bool Matches(const std::string& shown, const std::string& printed) {
  const std::string literal = std::regex_replace(Rounded(shown), std::regex(R"([[*?\\])"), R"(\$&)");
  const std::string pattern = std::regex_replace(literal, std::regex(R"(\.\.\.\n?)"), "*");
  return fnmatch(pattern.c_str(), Rounded(printed).c_str(), 0) == 0;
}

class Manual : public ProgramTest, public testing::WithParamInterface<const char*> {};

TEST_P(Manual, CommandsDoWhatThePageShows) {
  fs::create_directories(Path("checkout/testdata"));
  for (const char* folder : {"testdata/exports", "testdata/formats", "testdata/keras", "testdata/shapes",
                             "testdata/tflite", "testdata/tutorial"})
    fs::copy(folder, Path("checkout/") + folder, fs::copy_options::recursive);
  const std::vector<Example> examples = ExamplesIn(GetParam());
  ASSERT_FALSE(examples.empty());
  for (const auto& [command, shown] : examples) {
    const Outcome outcome = AtTerminal("cd checkout; " + command);
    EXPECT_EQ(outcome.status, 0) << command << '\n' << outcome.out;
    EXPECT_TRUE(Matches(shown, outcome.out)) << command << "\nprints\n"
                                             << outcome.out << "but the page shows\n"
                                             << shown;
  }
}

INSTANTIATE_TEST_SUITE_P(Pages, Manual,
                         testing::Values("README.md", "docs/tutorial.md", "docs/ci.md", "docs/from-tensorflow.md",
                                         "docs/inspect.md", "docs/formats.md", "docs/tensorflow-2.md", "docs/keras.md",
                                         "docs/export.md", "docs/eval.md", "docs/data.md", "docs/convert.md",
                                         "docs/validate.md", "docs/command-line.md", "docs/tflite.md"));

TEST(ManualLinks, LeadToFiles) {
  std::vector<fs::path> pages = {"README.md"};
  for (const auto& entry : fs::directory_iterator("docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry);
  }
  const std::regex link(R"(\]\(([\w./-]+)[#)])");
  for (const fs::path& page : pages) {
    const std::string text(MapFile(page).view);
    for (std::sregex_iterator match(text.begin(), text.end(), link), end; match != end; ++match)
      EXPECT_TRUE(fs::exists(page.parent_path() / match->str(1))) << page << " links to " << match->str(1);
  }
}

}  // namespace
}  // namespace tensorctl
