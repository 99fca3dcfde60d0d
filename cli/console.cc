#include "cli/console.h"

#include <unistd.h>

#include <cstdio>

#include "lib/base/output_file.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

void PrintMessage(const char* label, std::string_view message) {
  std::fprintf(stderr, "%s%s\n", label, Printable(message).c_str());
}

}  // namespace

void PrintResult(std::string_view text) { WriteFile("-", text); }

void PrintError(std::string_view message) { PrintMessage("error: ", message); }
void PrintWarning(std::string_view message) { PrintMessage("warning: ", message); }
void PrintNote(std::string_view message) { PrintMessage("", message); }

bool ResultsGoToTerminal() { return isatty(STDOUT_FILENO) != 0; }

}  // namespace tensorctl::cli
