// Text for a model that takes the ids of its tokens.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/feeds/feeds.h"

namespace tensorctl {

// What --feed, --each and --columns call the text, and the second text of a pair.
inline constexpr std::string_view kTextInput = "text";
inline constexpr std::string_view kPairInput = "text_pair";

enum class TokenRole { kIds, kMask, kTypeIds, kPositions };

// By its name, such as attention_mask or input_mask. A decoder's is not.
std::optional<size_t> MaskAmong(std::span<const Feed> feeds);

// By their names; nothing for an input that does not come from the text. One of them must take the ids.
std::vector<std::optional<TokenRole>> TokenRolesOf(std::span<const Endpoint> inputs);

class TokenizedTexts {
 public:
  // `pairs` is empty, or has a second text for each. All get the length that the input `declared` fixes, if it does.
  TokenizedTexts(std::span<const std::string> texts, std::span<const std::string> pairs, const Shape& declared,
                 const Preprocessing& preprocessing);

  Tensor For(TokenRole role, const TensorInfo& declared) const;  // [texts, length], unless the input is one vector.

 private:
  std::vector<TokenSequence> sequences_;
  TokenPadding padding_;
};

}  // namespace tensorctl
