#include "lib/batch/spool.h"

#include "lib/base/stored_tensor.h"
#include "lib/codecs/wire.h"
#include "lib/sources/listed_file.h"

namespace tensorctl {
namespace {

constexpr int kHasFailed = 1;
constexpr int kHasLayouts = 2;

void AppendSpoolText(std::string_view text, std::string& bytes) {
  AppendVarint(bytes, text.size());
  bytes += text;
}

[[noreturn]] void FailOnSpool() { Fail("the results so far are damaged; start again without --resume"); }

}  // namespace

void AppendToSpool(const SpoolFormat& format, const ItemOutcome& outcome, const ItemOutcome* previous,
                   std::string& bytes) {
  const bool has_layouts = outcome.batch && (previous == nullptr || previous->batch != outcome.batch);
  AppendVarint(bytes, !outcome.batch ? kHasFailed : has_layouts ? kHasLayouts : 0);
  if (format.has_keys) {
    AppendSpoolText(outcome.id, bytes);
    for (const Key& key : outcome.kept) {
      AppendVarint(bytes, key.kind);
      AppendSpoolText(key.text, bytes);
    }
  }
  if (!outcome.batch) return AppendSpoolText(outcome.error, bytes);
  for (size_t k = 0; has_layouts && k < format.result_count; ++k) {
    const Tensor& rows = (*outcome.batch)[k];
    AppendVarint(bytes, static_cast<uint64_t>(rows.dtype()));
    AppendVarint(bytes, rows.rank() - 1);
    for (int axis = 1; axis < rows.rank(); ++axis) AppendVarint(bytes, rows.dim(axis));
  }
  for (const Tensor& rows : *outcome.batch) {
    const int64_t size = rows.size() / rows.dim(0);
    if (rows.dtype() != DType::kString) {
      bytes += ElementBytes(rows).substr(outcome.row * size * rows.element_size(), size * rows.element_size());
      continue;
    }
    for (const std::string& text : rows.values<std::string>().subspan(outcome.row * size, size))
      AppendSpoolText(text, bytes);
  }
}

SpoolReader::SpoolReader(const std::string& path, const SpoolFormat& format)
    : kept(format.has_keys ? format.kept_count : 0),
      numbers(format.result_count),
      strings(format.result_count),
      file_(std::make_unique<FileStream>(path, ListFile("", path))),
      format_(format) {}

void SpoolReader::Take(size_t count, std::string& bytes) {
  file_->Take(count, bytes);
  if (bytes.size() < count) FailOnSpool();
}

uint64_t SpoolReader::TakeNumber() {
  uint64_t number = 0;
  for (int shift = 0; shift < 63; shift += 7) {
    const std::string_view next = file_->Peek();
    if (next.empty()) break;
    const auto byte = static_cast<uint8_t>(next[0]);
    file_->Skip(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  FailOnSpool();
}

void SpoolReader::TakeLayouts() {
  layouts.resize(format_.result_count);
  sizes_.clear();
  for (ResultLayout& layout : layouts) {
    const uint64_t dtype = TakeNumber();
    const uint64_t rank = TakeNumber();
    if (dtype > static_cast<uint64_t>(DType::kUInt64) || rank > kMaxRank) FailOnSpool();
    layout = {static_cast<DType>(dtype)};
    if (!(kPlainTypes | kStrings).contains(layout.dtype)) FailOnSpool();
    for (uint64_t axis = 0; axis < rank; ++axis) layout.shape.Append(static_cast<int64_t>(TakeNumber()));
    sizes_.push_back(layout.shape.size());
  }
}

bool SpoolReader::Next() {
  if (file_->Peek().empty()) return false;
  const uint64_t flags = TakeNumber();
  if (format_.has_keys) TakeText(id);
  for (Key& key : kept) {
    key.kind = TakeNumber() == Key::kText ? Key::kText : Key::kJson;
    TakeText(key.text);
  }
  error.clear();
  has_new_layouts = flags == kHasLayouts;
  if (flags == kHasFailed) {
    TakeText(error);
    if (error.empty()) FailOnSpool();
    return true;
  }
  if (has_new_layouts) TakeLayouts();
  if (layouts.empty()) FailOnSpool();
  for (size_t k = 0; k < layouts.size(); ++k) {
    if (layouts[k].dtype != DType::kString) {
      Take(MultiplyDims(sizes_[k], SizeOf(layouts[k].dtype)), numbers[k]);
      continue;
    }
    strings[k].clear();
    for (int64_t i = 0; i < sizes_[k]; ++i) TakeText(strings[k].emplace_back());
  }
  return true;
}

}  // namespace tensorctl
