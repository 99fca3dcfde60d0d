#include "lib/base/shared_library.h"

#include <dlfcn.h>

#include "lib/base/error.h"

namespace tensorctl {

void* FindLibraryFunction(std::string_view title, const std::string& file, const char* name) {
  void* library = dlopen(file.c_str(), RTLD_LAZY);
  if (library == nullptr)
    FailUnsupported("{} cannot be loaded ({}); install it, or add its folder to LD_LIBRARY_PATH", title, dlerror());
  return dlsym(library, name);
}

void* LibraryFunction(std::string_view title, const std::string& file, const char* name) {
  void* function = FindLibraryFunction(title, file, name);
  if (function == nullptr) FailUnsupported("this version of {} cannot be used: {} has no {}", title, file, name);
  return function;
}

}  // namespace tensorctl
