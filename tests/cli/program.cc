#include "tests/cli/program.h"

#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <regex>

#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "lib/base/text.h"
#include "lib/formats/write_graph.h"

namespace tensorctl {

namespace fs = std::filesystem;

namespace {

int ExitStatusOf(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

}  // namespace

void ProgramTest::SetUp() {
  ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  fs::copy("testdata/formats", folder_, fs::copy_options::recursive);
}

void ProgramTest::TearDown() { fs::remove_all(folder_); }

std::string ProgramTest::Path(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }

void ProgramTest::Put(std::string_view name, std::string_view content) const {
  MakeFolders(ParentFolder(Path(name)));
  WriteFile(Path(name), content);
}

void ProgramTest::PutModel(std::string_view name, const Model& model) const { Put(name, EncodeGraphDef(model)); }

std::string ProgramTest::Get(std::string_view name) const { return std::string(MapFile(Path(name)).view); }

Outcome ProgramTest::Call(std::string_view arguments, std::string_view before) const {
  const std::string program = fs::read_symlink("/proc/self/exe").replace_filename("tensorctl");
  const int status =
      std::system(fmt::format("cd '{}' && {} '{}' {} >.out 2>.err", folder_, before, program, arguments).c_str());
  return {ExitStatusOf(status), Get(".out"), Get(".err")};
}

Outcome ProgramTest::AtTerminal(const std::string& command) const {
  const std::string script = fmt::format("cd '{}'; PATH='{}':$PATH; {}", folder_,
                                         fs::read_symlink("/proc/self/exe").parent_path().string(), command);
  int terminal = -1;
  const pid_t child = forkpty(&terminal, nullptr, nullptr, nullptr);
  if (child < 0) return {.status = -1, .out = "there is no terminal to be had"};
  if (child == 0) _exit(execlp("bash", "bash", "-o", "pipefail", "-c", script.c_str(), nullptr));
  Outcome outcome;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(terminal, buffer.data(), buffer.size())) > 0;)
    outcome.out.append(buffer.data(), count);
  int status = 0;
  waitpid(child, &status, 0);
  outcome.status = ExitStatusOf(status);
  close(terminal);
  static const std::regex progress_bars("\r\x1b\\[K(\\[[# ]+\\][^\r]*|\\d+ items?, [^\r]*)?|\r");
  outcome.out = std::regex_replace(outcome.out, progress_bars, "");
  return outcome;
}

std::string ProgramTest::Ok(std::string_view arguments) const {
  const Outcome outcome = Call(arguments);
  EXPECT_EQ(outcome.status, 0) << arguments << '\n' << outcome.out << outcome.err;
  return std::string(Trimmed(outcome.out));
}

std::string ProgramTest::Refused(std::string_view arguments, int status) const {
  const Outcome outcome = Call(arguments);
  EXPECT_EQ(outcome.status, status) << arguments << '\n' << outcome.out << outcome.err;
  return outcome.out + outcome.err;
}

std::string ProgramTest::RefusedAtOnce(std::string_view arguments, int status) const {
  return Refused(fmt::format("{} --max-memory 400M --timeout 60", arguments), status);
}

}  // namespace tensorctl
