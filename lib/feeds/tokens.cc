#include "lib/feeds/tokens.h"

#include <algorithm>

#include "lib/base/exact_cast.h"
#include "lib/base/text.h"
#include "lib/base/warnings.h"

namespace tensorctl {
namespace {

std::optional<TokenRole> RoleOfInput(const Endpoint& input) {
  const std::string name = LowerCase(input.name);
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (has("decoder")) return std::nullopt;
  if (has("mask")) return TokenRole::kMask;
  if (has("type") || has("segment")) return TokenRole::kTypeIds;
  if (has("position")) return TokenRole::kPositions;
  return has("ids") || has("token") || has("word") ? std::optional(TokenRole::kIds) : std::nullopt;
}

}  // namespace

std::optional<size_t> MaskAmong(std::span<const Feed> feeds) {
  const auto mask =
      std::ranges::find_if(feeds, [](const Feed& feed) { return RoleOfInput(feed.input) == TokenRole::kMask; });
  return mask != feeds.end() ? std::optional<size_t>(mask - feeds.begin()) : std::nullopt;
}

std::vector<std::optional<TokenRole>> TokenRolesOf(std::span<const Endpoint> inputs) {
  std::vector<std::optional<TokenRole>> roles(inputs.size());
  std::ranges::transform(inputs, roles.begin(), RoleOfInput);
  const auto count = [&](std::optional<TokenRole> role) { return std::ranges::count(roles, role); };
  if (count(TokenRole::kIds) == 0 && count(std::nullopt) == 1)
    *std::ranges::find(roles, std::optional<TokenRole>()) = TokenRole::kIds;
  if (count(TokenRole::kIds) == 1 && count(TokenRole::kMask) <= 1 && count(TokenRole::kTypeIds) <= 1) return roles;
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Endpoint::name);
  Fail(ErrorKind::kUsage,
       "--tokenizer needs one input for the ids, such as input_ids, but those without a --feed are {}",
       names.empty() ? "none" : JoinNames(names));
}

TokenizedTexts::TokenizedTexts(std::span<const std::string> texts, std::span<const std::string> pairs,
                               const Shape& declared, const Preprocessing& preprocessing)
    : padding_(preprocessing.tokenizer->padding()) {
  preprocessing.use->has_text = true;
  Require(pairs.empty() || pairs.size() == texts.size(), "there are {} texts, but {} to pair with them", texts.size(),
          pairs.size());
  const int64_t fixed = declared.rank() > 0 ? std::max<int64_t>(declared[-1], 0) : 0;
  int64_t longest = preprocessing.most_tokens > 0 ? preprocessing.most_tokens : preprocessing.tokenizer->longest();
  const bool input_decides = fixed > 0 && (longest == 0 || fixed <= longest);
  if (input_decides) longest = fixed;
  if (!preprocessing.pads_as_tokenizer) {
    padding_.length = 0;
    padding_.multiple = 1;
  }
  if (preprocessing.most_tokens > 0) padding_.length = std::min(padding_.length, longest);
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::optional<std::string_view> pair =
        pairs.empty() ? std::nullopt : std::optional<std::string_view>(pairs[i]);
    const TokenSequence& sequence = sequences_.emplace_back(preprocessing.tokenizer->Encode(texts[i], pair, longest));
    padding_.length = std::max(padding_.length, std::ssize(sequence.ids));
    if (sequence.is_truncated && preprocessing.most_tokens != longest) {
      WarnOnce(fmt::format("a text is cut to the {} tokens that {}, as others will be{}", longest,
                           input_decides ? "the input takes" : "the tokenizer's file allows",
                           input_decides ? "" : "; --max-length sets another limit"));
    }
  }
  padding_.length = fixed > 0 ? fixed : CeilDiv(padding_.length, padding_.multiple) * padding_.multiple;
}

Tensor TokenizedTexts::For(TokenRole role, const TensorInfo& declared) const {
  Tensor rows(DType::kInt32, {std::ssize(sequences_), padding_.length});
  std::ranges::fill(rows.mutable_values<int32_t>(), role == TokenRole::kIds       ? padding_.id
                                                    : role == TokenRole::kTypeIds ? padding_.type_id
                                                                                  : 0);
  int32_t* row = rows.mutable_data<int32_t>();
  for (const TokenSequence& sequence : sequences_) {
    const auto count = static_cast<int32_t>(sequence.ids.size());
    int32_t* out = padding_.is_left ? row + padding_.length - count : row;
    for (int32_t i = 0; i < count; ++i) {
      out[i] = role == TokenRole::kIds       ? sequence.ids[i]
               : role == TokenRole::kTypeIds ? sequence.type_ids[i]
               : role == TokenRole::kMask    ? 1
                                             : i;
    }
    row += padding_.length;
  }
  return ExactCast(declared.shape.rank() == 1 && sequences_.size() == 1 ? rows.Reshaped({rows.size()}) : rows,
                   declared.dtype);
}

}  // namespace tensorctl
