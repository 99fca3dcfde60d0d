#include "lib/formats/tflite/flat_model.h"

#include <algorithm>
#include <cmath>

#include "lib/base/stored_tensor.h"
#include "lib/formats/tflite/sparse_tensor.h"

namespace tensorctl::tflite {
namespace {

constexpr flatbuffers::uoffset_t kDeepestTable = 16;

// The first element is in the low bits.
Tensor Unpacked(std::string_view bytes, int bits, DType dtype, const Shape& shape) {
  const int per_byte = 8 / bits;
  Require(std::ssize(bytes) == CeilDiv(shape.size(), per_byte), "{} values of {} bits cannot take {} bytes",
          shape.size(), bits, bytes.size());
  Tensor tensor(dtype, shape);
  const int sign = dtype == DType::kInt8 ? 1 << (bits - 1) : 0;
  int8_t* const values = tensor.mutable_data<int8_t>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int value = static_cast<uint8_t>(bytes[i * bits / 8]) >> (i * bits % 8) & ((1 << bits) - 1);
    values[i] = static_cast<int8_t>((value ^ sign) - sign);
  }
  return tensor;
}

// A count, the offset of each string and of the end, and then their bytes.
Tensor StoredStrings(std::string_view bytes, const Shape& shape) {
  const auto number = [&](int64_t index) {
    uint32_t value = 0;
    Require(4 * index + 4 <= std::ssize(bytes), "its strings are cut short");
    std::memcpy(&value, bytes.data() + 4 * index, sizeof(value));
    return value;
  };
  Require(number(0) == shape.size(), "its shape is {}, but it has {} strings", shape, number(0));
  number(shape.size() + 1);
  Tensor tensor(DType::kString, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    Require(number(i + 1) <= number(i + 2) && number(i + 2) <= bytes.size(), "string {} lies outside its buffer", i);
    tensor.mutable_data<std::string>()[i] = bytes.substr(number(i + 1), number(i + 2) - number(i + 1));
  }
  return tensor;
}

schema::Builtin BuiltinOf(const schema::OperatorCode& code) {
  return std::max(code.builtin(), static_cast<schema::Builtin>(code.narrow_builtin()));
}

}  // namespace

int BitsOfPacked(schema::TensorType type) {
  using enum schema::TensorType;
  return type == INT2 ? 2 : type == INT4 || type == UINT4 ? 4 : 0;
}

DType DTypeOf(schema::TensorType type) {
  using enum DType;
  constexpr DType kByType[] = {kFloat32, kFloat16,   kInt32,  kUInt8,   kInt64,      kString, kBool,
                               kInt16,   kComplex64, kInt8,   kFloat64, kComplex128, kUInt64, kResource,
                               kVariant, kUInt32,    kUInt16, kInt8,    kBFloat16,   kInt8,   kUInt8};
  const auto index = static_cast<size_t>(type);
  if (index < std::size(kByType)) return kByType[index];
  const std::string_view name = schema::EnumNameTensorType(type);
  FailUnsupported("the tensor type {} is not supported", name.empty() ? std::to_string(static_cast<int>(type)) : name);
}

Quantization QuantizationOf(const schema::Tensor& tensor) {
  const schema::QuantizationParameters* stored = tensor.quantization();
  if (stored == nullptr || CountOf(stored->scales()) == 0) return {};
  const DType dtype = DTypeOf(tensor.type());
  Quantization quantization{ValuesOf(stored->scales())};
  const bool is_unset = quantization.scales == std::vector{0.0F};
  if (is_unset || !DTypeSet{DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64}.contains(dtype))
    return {};
  for (float& scale : quantization.scales) {
    Require(scale >= 0 && std::isfinite(scale), "{} has the scale {}", TextOf(tensor.name()), scale);
    scale = std::max(scale, std::numeric_limits<float>::min());  // A channel of zeros may have none.
  }
  std::vector<int64_t> zero_points = IntsOf(stored->zero_points());
  if (zero_points.size() <= 1) zero_points.resize(quantization.scales.size(), zero_points.empty() ? 0 : zero_points[0]);
  Require(zero_points.size() == quantization.scales.size(), "{} has {} scales, but {} zero points",
          TextOf(tensor.name()), quantization.scales.size(), zero_points.size());
  const IntegerRange range = IntegerRangeOf(dtype == DType::kInt64 ? DType::kInt32 : dtype);
  for (const int64_t zero_point : zero_points) {
    Require(range.lowest <= zero_point && zero_point <= range.highest, "{} is {}, but has the zero point {}",
            TextOf(tensor.name()), dtype, zero_point);
    quantization.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  // A bias may have the axis of its filter.
  if (quantization.is_per_channel() && CountOf(tensor.shape()) != 1) quantization.axis = stored->axis();
  return quantization;
}

FlatModel::FlatModel(Bytes file) : file_(std::move(file)) {
  // The verifier takes the start to be aligned, which it is not after a byte-order mark.
  if (reinterpret_cast<uintptr_t>(file_.view.data()) % alignof(int64_t) != 0)
    file_ = Bytes::Of(std::string(file_.view));
  const auto* const bytes = reinterpret_cast<const uint8_t*>(file_.view.data());
  const size_t size = std::min<size_t>(file_.view.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  // Each table takes 4 bytes or more, unless the file uses some over and over.
  flatbuffers::Verifier verifier(bytes, size, kDeepestTable, size / 4 + 1);
  Require(schema::VerifyModelBuffer(verifier), "it is a TFLite model, but is damaged or cut short");
  root_ = schema::GetModel(bytes);
  if (root_->version() != 3)
    FailUnsupported("version {} of TFLite's schema is not supported: only 3 is", root_->version());
  const auto* const tensors = subgraph(0).tensors();
  for (int64_t i = 0; i < CountOf(tensors); ++i) states_ranks_ = states_ranks_ || tensors->Get(i)->has_rank();
}

// An offset of 1 stands for none.
std::string_view FlatModel::Stretch(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const {
  if (offset <= 1)
    return inside != nullptr ? std::string_view(reinterpret_cast<const char*>(inside->data()), inside->size()) : "";
  Require(offset <= file_.view.size() && size <= file_.view.size() - offset,
          "the file is cut short: it has {} bytes, but {} should lie at {}", file_.view.size(), size, offset);
  return file_.view.substr(offset, size);
}

std::string_view FlatModel::Buffer(int64_t index) const {
  if (index == 0 && CountOf(root_->buffers()) == 0) return "";
  const schema::Buffer& buffer = ItemOf(root_->buffers(), index, "buffer");
  return Stretch(buffer.data(), buffer.offset(), buffer.size());
}

std::string_view FlatModel::CustomOptions(const schema::Operator& op) const {
  return Stretch(op.custom_options(), op.custom_options_offset(), op.custom_options_size());
}

bool FlatModel::IsCustom(const schema::Operator& op) const {
  return BuiltinOf(ItemOf(root_->operator_codes(), op.code(), "operator code")) == schema::Builtin::CUSTOM;
}

int FlatModel::VersionOf(const schema::Operator& op) const {
  return ItemOf(root_->operator_codes(), op.code(), "operator code").version();
}

std::string FlatModel::NameOf(const schema::Operator& op) const {
  const schema::OperatorCode& code = ItemOf(root_->operator_codes(), op.code(), "operator code");
  if (IsCustom(op)) return std::string(TextOf(code.custom()));
  const std::string name = schema::EnumNameBuiltin(BuiltinOf(code));
  return name.empty() ? fmt::format("BUILTIN_{}", static_cast<int>(BuiltinOf(code))) : name;
}

Shape FlatModel::ShapeOf(const schema::Tensor& tensor) const {
  std::vector<int64_t> dims = IntsOf(CountOf(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
  if (dims.empty() && states_ranks_ && !tensor.has_rank()) return Shape::Unknown();
  Require(std::ssize(dims) <= kMaxRank && std::ranges::all_of(dims, [](int64_t dim) { return dim >= kUnknownDim; }),
          "{} cannot have the shape {:.80}", TextOf(tensor.name()), ListText(dims));
  return Shape(std::move(dims));
}

Tensor FlatModel::ValueOf(const schema::Tensor& tensor) const {
  if (tensor.external_buffer() != 0) FailUnsupported("weights in a file of their own are not supported");
  const std::string_view bytes = Buffer(tensor.buffer());
  const Shape shape(IntsOf(tensor.shape()));
  const DType dtype = DTypeOf(tensor.type());
  Require(shape.rank() <= kMaxRank && std::ranges::all_of(shape.dims(), [](int64_t dim) { return dim >= 0; }),
          "a constant cannot have the shape {:.80}", ListText(shape.dims()));
  if (kHandles.contains(dtype) || (bytes.empty() && shape.size() > 0 && tensor.sparsity() == nullptr)) return {};
  if (shape.size() == 0) return {dtype, shape};
  if (dtype == DType::kString) return StoredStrings(bytes, shape);
  const int bits = BitsOfPacked(tensor.type());
  const auto read = [&](const Shape& stored) {
    return bits > 0 ? Unpacked(bytes, bits, dtype, stored) : StoredTensor(dtype, stored, bytes, file_);
  };
  return tensor.sparsity() != nullptr ? DenseTensor(*tensor.sparsity(), shape, read) : read(shape);
}

}  // namespace tensorctl::tflite
