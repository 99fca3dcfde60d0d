#include "cli/console.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "cli/command.h"
#include "lib/base/output_file.h"
#include "lib/base/shown_paths.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";
std::atomic<bool> is_status_drawn = false;

void PrintMessage(const char* label, std::string_view message) {
  std::fprintf(stderr, "%s%s%s\n", is_status_drawn.exchange(false) ? kEraseLine : "", label,
               Printable(WithShownPaths(message)).c_str());
}

}  // namespace

void PrintResult(std::string_view text) { WriteFile("-", WithShownPaths(text)); }

void PrintError(std::string_view message) { PrintMessage("error: ", message); }
void PrintWarning(std::string_view message) { PrintMessage("warning: ", message); }
void PrintNote(std::string_view message) { PrintMessage("", message); }

void PrintRemark(RemarkKind kind, std::string_view message) {
  PrintMessage(kind == RemarkKind::kWarning ? "warning: " : "", message);
}

void PrintLines(std::string_view text) {
  for (const std::string_view line : SplitText(text, '\n')) PrintNote(line);
}

void PrintError(const Error& error) {
  PrintLines(
      fmt::format("error: {}{}", error.kind() == ErrorKind::kInternal ? "a bug in tensorctl: " : "", error.what()));
}

void DrawStatus(std::string_view line) {
  if (is_status_drawn.exchange(!line.empty()) || !line.empty())
    std::fprintf(stderr, "%s%s", kEraseLine, std::string(line).c_str());
}

void ExitAtOnce(std::string_view message) {
  RemoveTemporaryPaths();
  // Standard error may be a pipe that nobody reads.
  if (pollfd error{STDERR_FILENO, POLLOUT}; poll(&error, 1, /*timeout=*/1000) > 0) {
    for (const std::string_view part : {std::string_view("error: "), message, std::string_view("\n")}) {
      if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
  }
  _exit(kResourceFailed);
}

bool ResultsGoToTerminal() { return isatty(STDOUT_FILENO) != 0; }

}  // namespace tensorctl::cli
