// Scripts that complete commands, flags and their fixed values in a shell. Anything else is completed as a path.
#pragma once

#include <string>

namespace tensorctl::cli {

std::string BashCompletion();
std::string ZshCompletion();
std::string FishCompletion();

}  // namespace tensorctl::cli
