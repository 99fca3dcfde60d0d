#include "cli/console.h"

#include <poll.h>
#include <unistd.h>

#include <cstdio>

#include "cli/command.h"
#include "lib/base/output_file.h"
#include "lib/base/shown_paths.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

void PrintMessage(const char* label, std::string_view message) {
  std::fprintf(stderr, "%s%s\n", label, Printable(WithShownPaths(message)).c_str());
}

}  // namespace

void PrintResult(std::string_view text) { WriteFile("-", WithShownPaths(text)); }

void PrintError(std::string_view message) { PrintMessage("error: ", message); }
void PrintWarning(std::string_view message) { PrintMessage("warning: ", message); }
void PrintNote(std::string_view message) { PrintMessage("", message); }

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
