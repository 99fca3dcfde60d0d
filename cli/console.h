// Results go to standard output; messages go to standard error, made safe for a terminal.
#pragma once

#include <string_view>

#include "lib/base/error.h"
#include "lib/base/warnings.h"

namespace tensorctl::cli {

// Written as it is, so pass text from a model through Printable. A failed write is an error.
void PrintResult(std::string_view text);

// Each is one line, and gets its newline.
void PrintError(std::string_view message);
void PrintWarning(std::string_view message);
void PrintNote(std::string_view message);
void PrintRemark(RemarkKind kind, std::string_view message);

// These keep their lines, so any names in the text have been through Printable.
void PrintError(const Error& error);
void PrintLines(std::string_view text);

// A line that the next one replaces, for a terminal. Messages erase it, and so does an empty one.
void DrawStatus(std::string_view line);

// Prints the error, removes unfinished files and exits with kResourceFailed. Safe on any thread and in a signal
// handler.
[[noreturn]] void ExitAtOnce(std::string_view message);

bool ResultsGoToTerminal();

}  // namespace tensorctl::cli
