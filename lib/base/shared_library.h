// Libraries that are opened on first use, so that a command that does not need one does not pay for loading it.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

// Opens `file`, which stays open. Refuses as unsupported if the library, called `title`, or the function is missing.
void* LibraryFunction(std::string_view title, const std::string& file, const char* name);
// The same, but null for a function that is missing.
void* FindLibraryFunction(std::string_view title, const std::string& file, const char* name);

// The function of that name, with the type that its header gives it. `find` takes the name, and is called once.
#define TENSORCTL_LOADED(find, name)                                                \
  ([] {                                                                             \
    static const auto kFunction = reinterpret_cast<decltype(&(name))>(find(#name)); \
    return kFunction;                                                               \
  }())

// The same, from a library that CMake's tensorctl_opens has named `library`.
#define TENSORCTL_FROM(library, name) \
  TENSORCTL_LOADED(                   \
      [](const char* symbol) { return LibraryFunction(#library, TENSORCTL_##library##_LIBRARY, symbol); }, name)

}  // namespace tensorctl
