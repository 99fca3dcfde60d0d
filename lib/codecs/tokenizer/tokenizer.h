// A Hugging Face tokenizer.json of the WordPiece or byte-level BPE kind, with the results of the tokenizers package.
// Threads may share it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace tensorctl {

struct TokenSequence {
  std::vector<int32_t> ids;
  std::vector<int32_t> type_ids;
  bool is_truncated = false;
};

// What the file says. Encode does not pad.
struct TokenPadding {
  int64_t length = 0;  // 0 for that of the longest in a batch.
  int64_t multiple = 1;
  int32_t id = 0;
  int32_t type_id = 0;
  bool is_left = false;
};

class Tokenizer {
 public:
  // Any other kind, and any step that is not implemented, is refused by name.
  explicit Tokenizer(std::string_view json);

  // With the special tokens. `longest`, unless it is 0, is the length to cut it to. Text that is not UTF-8 is bad
  // input.
  TokenSequence Encode(std::string_view text, std::optional<std::string_view> pair, int64_t longest) const;

  const TokenPadding& padding() const;
  int64_t longest() const;  // The file's truncation, or 0.

 private:
  struct Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace tensorctl
