// One call of one Keras layer, as its row sees it: its options, its tensors and its weights.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/builder/expression.h"
#include "lib/formats/keras/architecture.h"
#include "lib/formats/keras/weights.h"

namespace tensorctl::keras {

struct KerasTensor : Expr {
  KerasTensor(Expr value = {}, Expr its_mask = {}) : Expr(std::move(value)), mask(std::move(its_mask)) {}

  Expr mask;  // Null, or false at the steps that later layers are to skip.
  // Under a 16-bit policy we compute in float32, and only a model's output gets the dtype that it has in Keras.
  DType narrow_dtype = DType::kUnknown;
};

struct KerasTensors : std::vector<KerasTensor> {
  using vector::vector;
  KerasTensors(const Expr& only) : vector{KerasTensor(only)} {}
  KerasTensors(const KerasTensor& only) : vector{only} {}
  KerasTensors(const Exprs& values) : vector(values.begin(), values.end()) {}
};

// What all the calls of one model share.
struct Lowering {
  const Architecture& architecture;
  const StoredLayers* stored;  // Null if there are no weights: each is then a variable that has no value.
  Model& model;
  GraphBuilder builder;
  std::map<const LayerSpec*, Exprs> weights;  // Those that have been made, for a layer's later calls.
  WeightKinds kinds;                          // Of the layers that could be lowered.
  int64_t call_count = 0;
};

// The arguments are as in a CallSpec, with `tensors` for its sources.
struct Arguments {
  Json positional = Json::array();
  Json keywords = Json::object();
  KerasTensors tensors;
  bool is_training = false;  // A model may ask for that even when it predicts.

  static Arguments Of(const KerasTensors& inputs);
  void Add(std::string_view keyword, const KerasTensors& values);
};

struct LayerDef;

class LayerCall {
 public:
  LayerCall(Lowering& lowering, const LayerSpec& layer, const LayerDef& row, Arguments arguments);

  Lowering& lowering() const { return lowering_; }
  GraphBuilder& builder() const { return lowering_.builder; }
  const LayerSpec& layer() const { return layer_; }
  const LayerDef& row() const { return row_; }
  Release release() const { return lowering_.architecture.release; }
  bool is_theano() const { return lowering_.architecture.is_theano; }
  bool is_training() const { return is_training_; }
  DType dtype() const { return dtype_; }  // That it computes in: float32 or float64.
  DType narrow_dtype() const { return narrow_dtype_; }

  // An option is an argument of the call, or else a key of the config. One that is null counts as missing. Without a
  // default, one that is missing shows that the class is not Keras's own, which is unsupported.
  const Json& Option(std::string_view key);
  const Json& Required(std::string_view key);
  bool Has(std::string_view key) { return !Option(key).is_null(); }
  bool Bool(std::string_view key, bool otherwise = false);
  int64_t Int(std::string_view key);
  int64_t Int(std::string_view key, int64_t otherwise) { return Has(key) ? Int(key) : otherwise; }
  int64_t Size(std::string_view key);  // At least 1.
  double Number(std::string_view key, double otherwise);
  std::string String(std::string_view key, std::string_view otherwise = "");
  Ints IntList(std::string_view key);           // A number is a list of one.
  Ints Sizes(std::string_view key, int count);  // A number stands for each. Ones if it is missing.
  DType DTypeOption(std::string_view key, DType otherwise);
  bool IsChannelsFirst();
  // The position of the option's text among `choices`, of which the first is the default. Any other is unsupported.
  int Choice(std::string_view key, std::initializer_list<std::string_view> choices);
  void Ignore(std::initializer_list<std::string_view> keys);  // Those that cannot change a prediction.
  [[noreturn]] void RefuseOption(std::string_view key);
  [[noreturn]] void RefuseMissing(std::string_view key) const;

  // The first argument: its only tensor, the same in dtype(), or all of them.
  KerasTensor Input();
  KerasTensor FloatInput();
  KerasTensors Inputs();  // At least one.
  KerasTensors TensorsIn(std::string_view key);
  KerasTensor TensorIn(std::string_view key);  // Null if there is none.
  bool HasExplicitMask() const { return has_explicit_mask_; }
  // A tensor, a constant, or a list of both. Plain numbers get `dtype` if it is known, and else int32 or float32.
  Expr Operand(const Json& value, DType dtype = DType::kUnknown);
  Expr Constant(const Tensor& value, std::string_view name = "Const");

  // The layer's next weight, in dtype(). A dimension of `shape` may be unknown.
  enum Training { kTrainable, kFixed };
  Expr Weight(std::string_view name, const Shape& shape, Training training = kTrainable);
  Tensor PeekWeight() const;  // Null if there is no further one, or there are no weights at all.
  Tensor TakeStoredValue();   // The same, for what is no tensor of the graph, such as a vocabulary.
  const StoredLayer& stored() const { return stored_; }

  const LayerSpec& Wrapped(std::string_view key) const;  // The only layer inside it, which that option held.

  // Refuses options that nothing has asked for, and weights that are left over.
  void Finish();

 private:
  void Bind(Arguments& arguments);
  void ReadPolicy();
  void AttachMasks();
  void CollectTensors(const Json& value, std::vector<size_t>& positions) const;
  Expr MakeWeight(std::string_view name, const Shape& shape);

  Lowering& lowering_;
  const LayerSpec& layer_;
  const LayerDef& row_;
  const StoredLayer& stored_;
  Json arguments_ = Json::object();  // By the names in the row.
  KerasTensors tensors_;
  std::set<std::string, std::less<>> asked_;
  std::vector<bool> kinds_;  // Of the weights taken so far.
  DType dtype_ = DType::kFloat32;
  DType narrow_dtype_ = DType::kUnknown;
  bool is_training_;
  bool has_explicit_mask_ = false;
};

bool HasTensors(const Json& value);
// Python's non-finite numbers are strings here.
double NumberOf(const Json& value);
int64_t IntegerOf(const Json& value);
Shape ShapeFromJson(const Json& dims);  // Null is unknown, as the shape and as a dimension.

}  // namespace tensorctl::keras
