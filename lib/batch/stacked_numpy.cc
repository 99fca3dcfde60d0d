// A spool as .npy or .npz: a pass over it for each array.
#include <functional>
#include <limits>

#include "lib/base/cast.h"
#include "lib/base/elements.h"
#include "lib/base/stored_tensor.h"
#include "lib/base/text.h"
#include "lib/batch/stacks.h"
#include "lib/codecs/little_endian.h"
#include "lib/formats/archive/zip_writer.h"
#include "lib/sources/cells.h"

namespace tensorctl {
namespace {

struct StackedArray {
  std::string name;
  std::string header;
  size_t row_bytes;
  std::function<void(const SpoolReader&, std::string&)> append_row;
};

void AppendPadded(std::string_view text, size_t width, std::string& bytes) {
  bytes.append(text).append(width - text.size(), '\0');
}

StackedArray TextArray(const Stack& stack, std::string name, size_t width,
                       std::function<std::string_view(const SpoolReader&)> text_of) {
  return {std::move(name), EncodeNpyHeader(DType::kString, {stack.rows}, width), width,
          [width, text_of = std::move(text_of)](const SpoolReader& item, std::string& bytes) {
            AppendPadded(text_of(item), width, bytes);
          }};
}

StackedArray KeyArray(const Stack& stack, size_t k, const std::string& name) {
  const Stack::Keys& keys = stack.keys[k];
  if (keys.has_nulls || (!keys.are_integers && !keys.are_numbers)) {
    return TextArray(stack, name, keys.longest, [k](const SpoolReader& item) {
      const Key& key = item.kept[k];
      return key.is_null() ? std::string_view() : key.text;
    });
  }
  return {name, EncodeNpyHeader(keys.are_integers ? DType::kInt64 : DType::kFloat64, {stack.rows}), 8,
          [k, are_integers = keys.are_integers](const SpoolReader& item, std::string& bytes) {
            if (are_integers) return AppendField(bytes, ParseInteger(item.kept[k].text).value_or(0));
            AppendField(bytes, NumberInCell(item.kept[k].text, DecimalMark::kPoint).value_or(0));
          }};
}

StackedArray ResultArray(const Stack& stack, size_t k) {
  const ResultLayout& layout = stack.layouts[k];
  const Shape shape = Shape{stack.rows} + layout.shape;
  const std::string& name = stack.columns.results[k];
  if (layout.dtype == DType::kString) {
    const size_t width = stack.strings[k].longest;
    const size_t row_bytes = width * layout.shape.size();
    return {name, EncodeNpyHeader(DType::kString, shape, width), row_bytes,
            [=](const SpoolReader& item, std::string& bytes) {
              if (!item.error.empty()) return AppendPadded("", row_bytes, bytes);
              for (const std::string& text : item.strings[k]) AppendPadded(text, width, bytes);
            }};
  }
  const bool widens = layout.dtype == DType::kBFloat16;
  Tensor missing = Tensor::Zeros(widens ? DType::kFloat32 : layout.dtype, layout.shape);
  if (kInexactTypes.contains(layout.dtype) && missing.size() > 0)
    FillElements(Cast(Tensor::Scalar(std::numeric_limits<float>::quiet_NaN()), missing.dtype()), 0, missing, 0,
                 missing.size());
  return {name, EncodeNpyHeader(missing.dtype(), shape), missing.byte_size(),
          [=](const SpoolReader& item, std::string& bytes) {
            if (!item.error.empty() || !widens) {
              bytes += item.error.empty() ? item.numbers[k] : ElementBytes(missing);
              return;
            }
            for (size_t at = 0; at < item.numbers[k].size(); at += 2)
              bytes.append(2, '\0').append(item.numbers[k], at, 2);
          }};
}

void WriteArray(const Stack& stack, const StackedArray& array, FunctionRef<void(std::string_view)> write) {
  constexpr size_t kBlock = 1 << 20;
  std::string bytes = array.header;
  for (SpoolReader item(stack.spool, stack.format); item.Next();) {
    array.append_row(item, bytes);
    if (bytes.size() < kBlock) continue;
    write(bytes);
    bytes.clear();
  }
  write(bytes);
}

}  // namespace

void WriteStackedNpy(const Stack& stack, OutputFile& file) {
  WriteArray(stack, ResultArray(stack, 0), [&](std::string_view bytes) { file.Write(bytes); });
}

void WriteStackedNpz(const Stack& stack, OutputFile& file) {
  std::vector<StackedArray> arrays;
  if (!stack.are_ids_row_numbers || stack.columns.keeps_id)
    arrays.push_back(
        TextArray(stack, "id", stack.ids.longest, [](const SpoolReader& item) -> std::string_view { return item.id; }));
  for (const auto& [k, name] : stack.columns.keys) arrays.push_back(KeyArray(stack, k, name));
  for (size_t k = 0; k < stack.layouts.size(); ++k) arrays.push_back(ResultArray(stack, k));
  if (stack.failed > 0)
    arrays.push_back(TextArray(stack, "error", stack.errors.longest,
                               [](const SpoolReader& item) -> std::string_view { return item.error; }));
  ZipWriter archive(file);
  for (const StackedArray& array : arrays) {
    archive.StartMember(array.name + ".npy",
                        std::ssize(array.header) + stack.rows * static_cast<int64_t>(array.row_bytes));
    WriteArray(stack, array, [&](std::string_view bytes) { archive.Write(bytes); });
  }
  archive.Close();
}

}  // namespace tensorctl
