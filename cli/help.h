// --help and the man page, both made from the commands' own declarations.
#pragma once

#include <string>

#include "cli/command.h"

namespace tensorctl::cli {

std::string VersionText();
std::string ProgramHelp();
std::string CommandHelp(const CommandInfo& command);
std::string ManPage();

// For the end of an error message.
std::string CommandList();
std::string UsageHint(const CommandInfo& command, std::span<const Flag> flags);

}  // namespace tensorctl::cli
