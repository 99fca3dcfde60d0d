#include "lib/batch/stacks.h"

#include <algorithm>
#include <optional>

#include "lib/base/text.h"
#include "lib/codecs/parquet.h"
#include "lib/sources/cells.h"

namespace tensorctl {
namespace {

class StackWriter : public ResultWriter {
 public:
  explicit StackWriter(const ResultOptions& options)
      : form_(ResultFormOf(options.output)),
        empty_{"",
               {options.results.size(), form_ != ResultForm::kNpy, options.kept.size()},
               TableColumns(options),
               options.results} {
    if (form_ == ResultForm::kParquet) RequireParquetSupport();
    if (form_ == ResultForm::kNpy) CheckTensorPath(options.output, options.results.size());
  }

  void Append(const Item& /*item*/, const ItemOutcome& outcome, const ItemOutcome* previous,
              std::string& bytes) const override {
    for (size_t k = 0; outcome.batch && k < outcome.batch->size(); ++k) RequireStorable(outcome, k);
    AppendToSpool(empty_.format, outcome, previous, bytes);
  }

  // So that a job that cannot be stacked ends at once.
  void Check(const ItemOutcome& outcome) override {
    if (!outcome.batch || outcome.batch == checked_) return;
    checked_ = outcome.batch;
    std::vector<ResultLayout> layouts;
    for (const Tensor& rows : *outcome.batch) layouts.push_back({rows.dtype(), rows.shape().Slice(1)});
    Merge(layouts, outcome.id, seen_);
  }

  bool has_spool() const override { return true; }

  void Convert(const std::string& spool, const std::string& path) const override {
    const Stack stack = Survey(spool);
    OutputFile file(path);
    (form_ == ResultForm::kNpy   ? WriteStackedNpy
     : form_ == ResultForm::kNpz ? WriteStackedNpz
                                 : WriteStackedParquet)(stack, file);
    file.Sync();
    file.Commit();
  }

 private:
  void RequireStorable(const ItemOutcome& outcome, size_t k) const {
    const DType dtype = (*outcome.batch)[k].dtype();
    if (kHandles.contains(dtype) || (form_ == ResultForm::kParquet && kComplexes.contains(dtype)))
      FailUnsupported("{}: a {} tensor cannot be written to this file", empty_.results[k].name, dtype);
    if (dtype != DType::kString || form_ == ResultForm::kParquet) return;
    const Tensor result = outcome.result(k);
    for (const std::string& text : result.values<std::string>())
      Require(!text.ends_with('\0'), "a string ends in a NUL byte, which NumPy would drop: write it as JSON instead");
  }

  void Merge(const std::vector<ResultLayout>& layouts, std::string_view id, std::vector<ResultLayout>& all) const {
    if (all.empty()) all = layouts;
    for (size_t k = 0; k < all.size(); ++k) {
      const bool fits = form_ == ResultForm::kParquet ? all[k].shape.rank() == layouts[k].shape.rank()
                                                      : all[k].shape == layouts[k].shape;
      Require(fits && all[k].dtype == layouts[k].dtype,
              "item {}: its {} is {} {}, but an earlier item's is {} {}, so they cannot be stacked; write {}.jsonl or "
              "a folder",
              id, empty_.results[k].name, layouts[k].dtype, layouts[k].shape, all[k].dtype, all[k].shape,
              form_ == ResultForm::kParquet ? "" : ".parquet, ");
      all[k].shape = CommonShape(all[k].shape, layouts[k].shape);
    }
  }

  static void AddKey(const Key& key, Stack::Keys& keys) {
    if (key.is_null()) {
      keys.has_nulls = true;
      return;
    }
    keys.Add(key.text);
    const bool is_integer = key.kind == Key::kJson && ParseInteger(key.text);
    const bool is_float = key.kind == Key::kJson && key.text.find_first_of(".eE") != std::string::npos &&
                          NumberInCell(key.text, DecimalMark::kPoint);
    keys.are_integers = keys.are_integers && is_integer;
    keys.are_numbers = keys.are_numbers && is_float;
  }

  Stack Survey(const std::string& spool) const {
    Stack stack = empty_;
    stack.spool = spool;
    stack.keys.resize(stack.format.kept_count);
    stack.strings.resize(stack.format.result_count);
    for (SpoolReader item(spool, stack.format); item.Next(); ++stack.rows) {
      if (stack.format.has_keys) {
        stack.ids.Add(item.id);
        stack.are_ids_row_numbers = stack.are_ids_row_numbers && item.id == std::to_string(stack.rows);
      }
      for (size_t k = 0; k < item.kept.size(); ++k) AddKey(item.kept[k], stack.keys[k]);
      if (!item.error.empty()) {
        stack.errors.Add(item.error);
        ++stack.failed;
        continue;
      }
      if (item.has_new_layouts)
        Merge(item.layouts, stack.format.has_keys ? item.id : std::to_string(stack.rows), stack.layouts);
      for (size_t k = 0; k < item.strings.size(); ++k) {
        for (const std::string& text : item.strings[k]) stack.strings[k].Add(text);
      }
    }
    stack.layouts.resize(stack.format.result_count, {DType::kFloat32});
    return stack;
  }

  ResultForm form_;
  Stack empty_;
  std::shared_ptr<const std::vector<Tensor>> checked_;
  std::vector<ResultLayout> seen_;
};

}  // namespace

void Stack::Texts::Add(std::string_view text) {
  longest = std::max(longest, text.size());
  are_utf8 = are_utf8 && IsUtf8(text);
}

std::unique_ptr<ResultWriter> MakeStackWriter(const ResultOptions& options) {
  return std::make_unique<StackWriter>(options);
}

}  // namespace tensorctl
