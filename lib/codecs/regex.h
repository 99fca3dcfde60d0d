// A regular expression in RE2's syntax. Copies share it, and so may threads.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace tensorctl {

class Regex {
 public:
  explicit Regex(const std::string& pattern);  // An invalid one is bad input.

  bool MatchesWhole(std::string_view text) const;
  // Finds the first match, drops it and all before it from `text`, and returns its first group. Nothing if there is no
  // match or the pattern has no group. A group that took no part in the match is a null view.
  std::optional<std::string_view> ConsumeMatch(std::string_view& text) const;
  // `rewrite` may refer to groups as \1 to \9.
  std::string Replace(std::string text, const std::string& rewrite, bool every_match) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace tensorctl
