#include "lib/formats/tflite/list_updates.h"

#include <algorithm>

namespace tensorctl::tflite {
namespace {

class ListUpdateMatcher {
 public:
  explicit ListUpdateMatcher(SubgraphWalk& walk) : walk_(walk) {}

  // The inputs of the operator that computes the tensor, if it has that name.
  Ints InputsOf(int64_t tensor, std::string_view name) const {
    const schema::Operator* op = walk_.ProducerOf(tensor);
    return op != nullptr && walk_.lowering().file.NameOf(*op) == name ? IntsOf(op->inputs()) : Ints();
  }

  // Whether it is a constant whose elements are all `value`.
  bool IsAll(int64_t tensor, int64_t value) const {
    const Tensor& known = walk_.Value(tensor).info.value;
    return known && kIndexTypes.contains(known.dtype()) && std::ranges::count(known.ToInts(), value) == known.size();
  }

  // Of a vector whose other elements are all `rest`. -1 if it is not made so.
  int64_t FirstElementOf(int64_t vector, int64_t rest) const {
    const Ints parts = InputsOf(vector, "CONCATENATION");
    if (parts.size() > 2 || (parts.size() == 2 && !IsAll(parts[1], rest))) return -1;
    for (const std::string_view view : {"RESHAPE", "EXPAND_DIMS"}) {
      const Ints inputs = InputsOf(parts.empty() ? vector : parts[0], view);
      if (!inputs.empty() && walk_.Value(inputs[0]).shape() == Shape()) return inputs[0];
    }
    return -1;
  }

 private:
  SubgraphWalk& walk_;
};

}  // namespace

Expr AsListUpdate(const OperatorCall& call) {
  const Ints parts = IntsOf(call.stored().inputs());
  if (parts.size() != 3 || call.options<schema::ConcatenationOptions>().axis() != 0) return {};
  const ListUpdateMatcher matcher(call.walk());
  const Ints before = matcher.InputsOf(parts[0], "SLICE");
  const Ints after = matcher.InputsOf(parts[2], "SLICE");
  if (before.size() != 3 || after.size() != 3 || before[0] != after[0] || !matcher.IsAll(before[1], 0) ||
      !matcher.IsAll(after[2], -1))
    return {};
  const int64_t index = matcher.FirstElementOf(before[2], -1);
  const Ints next = matcher.InputsOf(matcher.FirstElementOf(after[1], 0), "ADD");
  const Expr item = call.Input(1);
  if (index < 0 || next.size() != 2 || next[0] != index || !matcher.IsAll(next[1], 1) || item.shape().rank() <= 0 ||
      item.shape()[0] != 1)
    return {};
  return Apply("TensorScatterUpdate", {call.walk().Value(before[0]), Reshape(call.walk().Value(index), {1, 1}), item});
}

}  // namespace tensorctl::tflite
