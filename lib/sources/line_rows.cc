// An item a line: JSON Lines, and plain text.
#include <utility>

#include "lib/base/text.h"
#include "lib/codecs/hash.h"
#include "lib/codecs/json.h"
#include "lib/sources/cells.h"
#include "lib/sources/line_reader.h"
#include "lib/sources/rows.h"

namespace tensorctl {
namespace {

struct TextBlock : ItemBlock {
  std::vector<TensorSource> Open(int64_t row) const override { return {CellSource("", lines[row])}; }
  bool LacksBatchAxis(int64_t /*row*/) const override { return true; }

  std::vector<std::string> lines;
};

struct JsonBlock : TextBlock {
  std::vector<TensorSource> Open(int64_t row) const override {
    std::vector<TensorSource> values = OpenTensorBytes({lines[row]}, path);
    for (TensorSource& value : values) {
      if (keys->empty() || !value.json || !keys->contains(FoldedName(value.name))) continue;
      const std::string json = value.json();
      if (json.starts_with('"') || json.find_first_of(".e") == std::string::npos) continue;
      if (std::string spelling = SpellingOfNumber(WithBytesSpelt(lines[row]), value.name); !spelling.empty())
        value.json = [spelling = std::move(spelling)] { return spelling; };
    }
    return values;
  }
  bool LacksBatchAxis(int64_t /*row*/) const override { return false; }

  std::string path;
  std::shared_ptr<const std::set<std::string>> keys;  // Their numbers keep their spelling.
};

// A blank line of JSON is no row. One of text is, unless only such lines follow it in a file.
class LineRows : public RowReader {
 public:
  LineRows(RowFile file, bool is_json)
      : lines_(std::move(file.content), file.path),
        is_json_(is_json),
        is_pipe_(file.is_pipe),
        is_paired_(file.options.is_paired),
        keys_(std::make_shared<const std::set<std::string>>(file.options.keys)) {}

  void Read(std::vector<Item>& items) override {
    const std::shared_ptr<TextBlock> block = NewBlock();
    size_t bytes = 0;
    const auto add = [&](std::string_view line, int64_t number) {
      items.push_back(
          {.content = Fingerprint64(line), .line = number, .block = block, .row = std::ssize(block->lines)});
      bytes += block->lines.emplace_back(line).size();
    };
    while (items.size() < kRowsPerBlock && bytes < kBytesPerBlock && (items.empty() || !may_block())) {
      const std::optional<std::string_view> line = lines_.Next();
      if (!line) return;
      if (is_json_ ? Trimmed(*line).empty() : line->empty() && !is_pipe_) {
        ++blanks_;
        continue;
      }
      if (is_json_ && is_paired_ && blanks_ > 0) lines_.WarnOfBlankLine(lines_.line_number() - blanks_);
      for (; !is_json_ && blanks_ > 0; --blanks_) add("", lines_.line_number() - blanks_);
      blanks_ = 0;
      add(*line, lines_.line_number());
    }
  }

  bool may_block() const override { return is_pipe_ && !lines_.HasFilledLine(); }

 private:
  std::shared_ptr<TextBlock> NewBlock() const {
    if (!is_json_) return std::make_shared<TextBlock>();
    auto block = std::make_shared<JsonBlock>();
    block->path = lines_.path();
    block->keys = keys_;
    return block;
  }

  LineReader lines_;
  bool is_json_;
  bool is_pipe_;
  bool is_paired_;
  std::shared_ptr<const std::set<std::string>> keys_;
  int64_t blanks_ = 0;
};

}  // namespace

std::unique_ptr<RowReader> ReadJsonLines(RowFile file) { return std::make_unique<LineRows>(std::move(file), true); }

std::unique_ptr<RowReader> ReadTextRows(RowFile file) { return std::make_unique<LineRows>(std::move(file), false); }

}  // namespace tensorctl
