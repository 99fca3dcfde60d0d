// Tells AddressSanitizer of bounds that it cannot see. Other builds do nothing here.
#pragma once

#include <cstddef>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)(data), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)(data), (void)(size))
#endif

namespace tensorctl {

// Any use of these bytes is a fault. Freeing them ends that; before unmapping them, call Unpoison.
inline void Poison(const void* data, size_t size) { ASAN_POISON_MEMORY_REGION(data, size); }
inline void Unpoison(const void* data, size_t size) { ASAN_UNPOISON_MEMORY_REGION(data, size); }

}  // namespace tensorctl
