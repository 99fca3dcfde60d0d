#include "lib/codecs/regex.h"

#include <re2/re2.h>

#include "lib/base/error.h"

namespace tensorctl {

Regex::Regex(const std::string& pattern) : compiled_(std::make_shared<RE2>(pattern, RE2::Quiet)) {
  Require(compiled_->ok(), "\"{}\" is not a valid regular expression: {}", pattern, compiled_->error());
}

bool Regex::MatchesWhole(const std::string& text) const { return RE2::FullMatch(text, *compiled_); }

std::string Regex::Replace(std::string text, const std::string& rewrite, bool every_match) const {
  if (every_match) {
    RE2::GlobalReplace(&text, *compiled_, rewrite);
  } else {
    RE2::Replace(&text, *compiled_, rewrite);
  }
  return text;
}

}  // namespace tensorctl
