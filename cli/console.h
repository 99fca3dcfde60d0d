// Results go to standard output; messages go to standard error, made safe for a terminal.
#pragma once

#include <string_view>

namespace tensorctl::cli {

// Written as it is, so pass text from a model through Printable. A failed write is an error.
void PrintResult(std::string_view text);

// Each is one message, and gets its newline.
void PrintError(std::string_view message);
void PrintWarning(std::string_view message);
void PrintNote(std::string_view message);

// Prints the error, removes unfinished files and exits with kResourceFailed. Safe on any thread and in a signal
// handler.
[[noreturn]] void ExitAtOnce(std::string_view message);

bool ResultsGoToTerminal();

}  // namespace tensorctl::cli
