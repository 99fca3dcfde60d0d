// libarchive takes and gives names in the thread's locale, and fails on those that the locale cannot spell.
#pragma once

#include <clocale>

namespace tensorctl {

class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(own_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t previous_;
};

}  // namespace tensorctl
