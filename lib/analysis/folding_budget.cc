#include "lib/analysis/folding_budget.h"

#include <algorithm>

namespace tensorctl {
namespace {

// Shape arithmetic, anchors and masks fit in this; weights mostly do not.
constexpr double kSmallElements = 4096;
// Broadcasting a constant is cheaper at run time than keeping the result, past about this many elements.
constexpr double kMostGrowth = 1 << 18;
// A result this small takes less than its node does, so shape arithmetic never runs out.
constexpr double kFreeBytes = 256;
// Enough for 8-bit weights that become float32 and then pass through seven more ops.
constexpr double kBytesPerCredit = 32;
// A regular expression can square a string's length in one step.
constexpr double kLongestString = 4096;

// Such as AsString's width.
double LargestIntAttr(const OpNode& node) {
  int64_t largest = 0;
  for (const auto& [name, attr] : node.attrs) {
    if (const auto* number = attr.get_if<int64_t>()) largest = std::max(largest, *number);
  }
  return static_cast<double>(largest);
}

}  // namespace

int64_t ContentBytes(const Tensor& tensor) {
  auto bytes = static_cast<int64_t>(tensor.byte_size());
  if (tensor.dtype() != DType::kString) return bytes;
  for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  return bytes;
}

void FoldingBudget::Credit(int64_t bytes) { bytes_left_ += kBytesPerCredit * static_cast<double>(bytes); }

// A string counts as one element for each of its bytes. A result's is taken to be as long as the inputs' together, and
// padded to any width that the node names.
bool FoldingBudget::Allows(const NodeState& state) const {
  double consumed = 0;
  double string_length = 0;
  for (const TensorInfo& input : state.inputs) {
    if (!input.value) return false;
    consumed += static_cast<double>(input.value.size());
    if (folding_ == Folding::kSmall && consumed > kSmallElements) return false;
    if (input.dtype != DType::kString) continue;
    size_t longest = 0;
    for (const std::string& text : input.value.values<std::string>()) {
      consumed += static_cast<double>(text.size());
      longest = std::max(longest, text.size());
    }
    string_length += static_cast<double>(longest);
  }
  double produced = 0;
  double bytes = 0;
  for (const TensorInfo& output : state.outputs) {
    if (kHandles.contains(output.dtype)) return false;
    const auto size = static_cast<double>(std::max<int64_t>(output.shape.size(), 0));
    if (output.dtype == DType::kString && string_length > kLongestString) return false;
    const double text = output.dtype == DType::kString ? size * (string_length + LargestIntAttr(*state.node)) : 0;
    produced += size;
    bytes += size * static_cast<double>(SizeOf(output.dtype)) + text;
  }
  if (bytes > std::max(bytes_left_, kFreeBytes)) return false;
  return folding_ == Folding::kAll ? produced <= 2 * consumed + kMostGrowth
                                   : std::max(consumed, produced) <= kSmallElements;
}

bool FoldingBudget::Spend(std::span<const Tensor> results) {
  double bytes = 0;
  for (const Tensor& result : results) bytes += result ? static_cast<double>(ContentBytes(result)) : 0;
  if (bytes <= kFreeBytes) return true;
  bytes_left_ -= bytes;
  return bytes_left_ >= 0;
}

}  // namespace tensorctl
