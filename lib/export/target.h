// What the exporter needs to know of a format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/export/node_view.h"
#include "lib/export/target_model.h"
#include "lib/graph/model.h"

namespace tensorctl::exporter {

class LoweringCall;
class Target;

// Of a node that could not be expanded: why not.
inline constexpr std::string_view kObstacleAttr = "_tensorctl_obstacle";
// Of a node whose inputs an expansion has made safe for the target's op, which would otherwise differ.
inline constexpr std::string_view kMendedAttr = "_tensorctl_mended";

// One of the flow's tensors in the target.
struct Value {
  Value(TensorId tensor = kAbsent, Ints axes = {}) : id(tensor), order(std::move(axes)) {}

  TensorId id;
  // Axis k of the target's tensor is axis order[k] of the flow's. Empty if they are alike.
  Ints order;
};
using Values = std::vector<Value>;

// How a TensorFlow op is spelt in the target. An alias uses its canonical op's row.
struct LoweringRow {
  std::string_view op;
  Values (*lower)(LoweringCall&);  // It need not give the outputs after the last that is read.
  std::string_view target_op;      // For a function that several rows share.
  // Null takes every node. One that is not taken is expanded into other ops, if there is a way.
  bool (*takes)(const NodeView&, const Target&) = nullptr;
};

// What an op of the target does with quantized tensors.
struct IntegerForm {
  enum Kind : uint8_t {
    kNone,       // Its activations stay float.
    kRescaling,  // Its result has a range of its own.
    kMoving,     // It only moves or picks elements, so all have one scale.
    kFixed,      // Its result has `fixed`.
  };

  Kind kind = kNone;
  std::vector<int> activations;  // Which inputs.
  std::vector<int> weights;      // Those that are quantized symmetrically, if they are constants.
  int channel_axis = -1;         // Of the weights, or -1 for one scale.
  int bias = -1;
  Quantization fixed;
  bool absorbs_clamp = false;  // The runtime fuses a ReLU that follows, so its own result is not quantized.
  bool is_layer = false;       // Worth quantizing for its own sake.
  bool is_hybrid = false;      // It takes int8 weights with float activations too.
  bool is_clamp = false;
  bool is_sum = false;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual std::string_view name() const = 0;
  virtual std::span<const std::span<const LoweringRow>> tables() const = 0;
  // Throws what the format's own runtime has no kernel for, such as a dtype or a rank.
  virtual void Check(const TargetModel& model, const TargetNode& node) const = 0;
  // The op that makes a tensor of its own with the same value.
  virtual TensorId Copy(LoweringCall& call, TensorId tensor) const = 0;
  // Throws what an input or output of the model cannot be.
  virtual void CheckEnd(const TargetTensor& tensor, bool is_output) const = 0;

  virtual IntegerForm IntegerFormOf(const TargetModel& model, const TargetNode& node) const = 0;
  // The node between a float tensor and one of float16 or of quantized integers, in either direction.
  virtual TargetNode Conversion(TargetModel& model, TensorId from, TensorId to) const = 0;
  virtual bool IsConversion(const TargetNode& node) const = 0;
  // Whether an op is given integers itself. Otherwise the runtime fuses it with the conversions around it.
  virtual bool has_integer_ops() const = 0;
  virtual DType byte_type() const = 0;  // Of quantized activations and of the weights that multiply them.

  // `external_name` is the file that `external` will be, in the same folder.
  virtual EncodedModel Encode(const TargetModel& model, const std::string& external_name) const = 0;
  virtual Model Decode(EncodedModel encoded) const = 0;

  const LoweringRow* RowFor(const FlowNode& node) const;  // Null if there is none.
  bool Takes(const NodeView& view) const;

  int opset = 0;
  // Both formats count in 31 bits, and the graph needs some of that.
  uint64_t largest_inline_weights = 2'000'000'000;
  bool keeps_fake_quantization = false;  // As real quantization, and not as the arithmetic that imitates it.
};

}  // namespace tensorctl::exporter
