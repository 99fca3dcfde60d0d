// Names for temporary folders that mean something to the user, such as the archive that was unpacked there. They last
// as long as the process, since an error is printed after the folder is gone. Threads may call these.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

// `path` must be unlike any other text. Characters of `name` that JSON would escape are shown as '?'.
void ShowPathAs(std::string path, std::string name);

// For text or JSON that is about to be printed.
std::string WithShownPaths(std::string_view text);

}  // namespace tensorctl
