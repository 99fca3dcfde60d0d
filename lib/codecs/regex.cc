#include "lib/codecs/regex.h"

#include <re2/re2.h>

#include "lib/base/error.h"

namespace tensorctl {

Regex::Regex(const std::string& pattern) : compiled_(std::make_shared<RE2>(pattern, RE2::Quiet)) {
  Require(compiled_->ok(), "\"{}\" is not a valid regular expression: {}", pattern, compiled_->error());
}

bool Regex::MatchesWhole(std::string_view text) const {
  return RE2::FullMatch(re2::StringPiece(text.data(), text.size()), *compiled_);
}

std::optional<std::string_view> Regex::ConsumeMatch(std::string_view& text) const {
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece group;
  if (!RE2::FindAndConsume(&rest, *compiled_, &group)) return std::nullopt;
  text = {rest.data(), rest.size()};
  return std::string_view(group.data(), group.size());
}

std::string Regex::Replace(std::string text, const std::string& rewrite, bool every_match) const {
  if (every_match) {
    RE2::GlobalReplace(&text, *compiled_, rewrite);
  } else {
    RE2::Replace(&text, *compiled_, rewrite);
  }
  return text;
}

}  // namespace tensorctl
