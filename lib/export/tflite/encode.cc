// A target model as a FlatBuffer. That may not pass 2 GB, so the weights of a larger model follow it in the same file.
#include <algorithm>
#include <map>

#include "lib/base/stored_tensor.h"
#include "lib/export/tflite/options.h"
#include "lib/export/tflite/tflite_target.h"

namespace tensorctl::exporter::to_tflite {
namespace {

template <class T>
using Offsets = std::vector<flatbuffers::Offset<T>>;

constexpr size_t kAlignment = 16;

size_t Aligned(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

// Their number, where each begins and the last ends, and then their bytes.
Tensor PackedStrings(const Tensor& strings) {
  std::vector<int32_t> header = {static_cast<int32_t>(strings.size()), static_cast<int32_t>(4 * (strings.size() + 2))};
  std::string texts;
  for (const std::string& text : strings.values<std::string>()) {
    header.push_back(header.back() + static_cast<int32_t>(text.size()));
    texts += text;
  }
  texts.insert(0, ElementBytes(Tensor::Vector(header)));
  return Tensor::Vector(std::vector<uint8_t>(texts.begin(), texts.end()));
}

class FlatEncoder {
 public:
  explicit FlatEncoder(const TargetModel& model) : model_(model) {
    for (const TargetGraph& graph : model.graphs) {
      for (const TargetNode& node : graph.nodes)
        std::ranges::for_each(node.inputs, [&](TensorId id) { NumberBuffer(id); });
    }
  }

  uint64_t weight_bytes() const { return weight_bytes_; }

  // With `weights_start`, the weights are left out, and said to begin there.
  std::string_view Encode(std::optional<uint64_t> weights_start) {
    builder_ = flatbuffers::FlatBufferBuilder((weights_start ? 0 : weight_bytes_) + (1 << 20));
    codes_.clear();
    Offsets<schema::Buffer> buffers = {schema::CreateBuffer(builder_)};
    uint64_t offset = weights_start.value_or(0);
    for (const Tensor& value : buffers_) {
      if (weights_start) {
        buffers.push_back(schema::CreateBuffer(builder_, 0, offset, value.byte_size()));
        offset += Aligned(value.byte_size());
        continue;
      }
      builder_.ForceVectorAlignment(value.byte_size(), 1, kAlignment);
      const auto data = builder_.CreateVector(reinterpret_cast<const uint8_t*>(value.bytes()), value.byte_size());
      buffers.push_back(schema::CreateBuffer(builder_, data));
    }
    Offsets<schema::Subgraph> subgraphs;
    Offsets<schema::Signature> signatures;
    for (const TargetGraph& graph : model_.graphs) {
      subgraphs.push_back(AddSubgraph(graph));
      if (signatures.empty()) signatures.push_back(AddSignature(graph));
    }
    Offsets<schema::OperatorCode> codes;
    for (const auto& [builtin, version] : codes_) {
      const auto narrow = std::min(builtin, schema::Builtin::PLACEHOLDER_FOR_GREATER_OP_CODES);
      codes.push_back(schema::CreateOperatorCode(builder_, static_cast<int8_t>(narrow), 0, version, builtin));
    }
    constexpr int kSchemaVersion = 3;
    schema::FinishModelBuffer(builder_, schema::CreateModelDirect(builder_, kSchemaVersion, &codes, &subgraphs,
                                                                  "tensorctl", &buffers, nullptr, &signatures));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

  void AppendWeights(std::string& file) const {
    file.reserve(Aligned(file.size()) + weight_bytes_);
    for (const Tensor& value : buffers_) {
      file.resize(Aligned(file.size()));
      file += ElementBytes(value);
    }
  }

 private:
  void NumberBuffer(TensorId id) {
    if (id == kAbsent || !model_.tensors[id].value || model_.tensors[id].value.size() == 0 ||
        buffer_numbers_.contains(id))
      return;
    const Tensor& value = model_.tensors[id].value;
    buffers_.push_back(value.dtype() == DType::kString ? PackedStrings(value) : value);
    buffer_numbers_[id] = buffers_.size();
    weight_bytes_ += Aligned(buffers_.back().byte_size());
  }

  // A free dimension is 1 until the user resizes it.
  flatbuffers::Offset<schema::Tensor> AddTensor(TensorId id) {
    const TargetTensor& tensor = model_.tensors[id];
    if (!std::ranges::all_of(tensor.shape.dims(), [](int64_t dim) { return std::in_range<int32_t>(dim); }))
      FailUnsupported("{} is {}, which is too long for TFLite", tensor.name, tensor.shape);
    const std::vector<int32_t> signature(tensor.shape.dims().begin(), tensor.shape.dims().end());
    std::vector<int32_t> shape = signature;
    std::ranges::replace(shape, kUnknownDim, 1);
    flatbuffers::Offset<schema::QuantizationParameters> quantization;
    if (const Quantization& given = tensor.quantization) {
      const std::vector<int64_t> zero_points(given.zero_points.begin(), given.zero_points.end());
      quantization = schema::CreateQuantizationParametersDirect(builder_, &given.scales, &zero_points,
                                                                schema::QuantizationDetails::NONE, 0, given.axis);
    }
    const auto buffer = buffer_numbers_.find(id);
    return schema::CreateTensorDirect(
        builder_, &shape, TensorTypeOf(tensor.dtype), buffer != buffer_numbers_.end() ? buffer->second : 0,
        tensor.name.c_str(), quantization, tensor.is_variable, 0, shape != signature ? &signature : nullptr, true);
  }

  // As the current subgraph numbers them.
  std::vector<int32_t> Numbered(const TensorIds& ids) {
    std::vector<int32_t> numbers;
    for (const TensorId id : ids) {
      if (id != kAbsent && tensor_numbers_.emplace(id, tensors_.size()).second) tensors_.push_back(AddTensor(id));
      numbers.push_back(id != kAbsent ? tensor_numbers_[id] : -1);
    }
    return numbers;
  }

  flatbuffers::Offset<schema::Operator> AddOperator(const TargetNode& node) {
    const std::vector<int32_t> inputs = Numbered(node.inputs);
    const std::vector<int32_t> outputs = Numbered(node.outputs);
    const std::pair code(BuiltinNamed(node.op), VersionOf(model_, node));
    const auto number = std::ranges::find(codes_, code) - codes_.begin();
    if (number == std::ssize(codes_)) codes_.push_back(code);
    const OperatorOptions options = AddOptions(builder_, model_, node);
    return schema::CreateOperatorDirect(builder_, number, &inputs, &outputs, options.type, options.table);
  }

  flatbuffers::Offset<schema::Subgraph> AddSubgraph(const TargetGraph& graph) {
    tensors_.clear();
    tensor_numbers_.clear();
    const std::vector<int32_t> inputs = Numbered(graph.inputs);
    Offsets<schema::Operator> operators;
    for (const TargetNode& node : graph.nodes) operators.push_back(AddOperator(node));
    const std::vector<int32_t> outputs = Numbered(graph.outputs);
    return schema::CreateSubgraphDirect(builder_, &tensors_, &inputs, &outputs, &operators, graph.name.c_str());
  }

  flatbuffers::Offset<schema::Signature> AddSignature(const TargetGraph& graph) {
    const auto entries = [&](const std::vector<std::string>& keys, const TensorIds& ids) {
      Offsets<schema::SignatureEntry> all;
      for (size_t i = 0; i < ids.size(); ++i)
        all.push_back(schema::CreateSignatureEntryDirect(builder_, keys[i].c_str(), tensor_numbers_.at(ids[i])));
      return all;
    };
    const auto inputs = entries(model_.input_names, graph.inputs);
    const auto outputs = entries(model_.output_names, graph.outputs);
    return schema::CreateSignatureDirect(builder_, &inputs, &outputs, "serving_default");
  }

  const TargetModel& model_;
  std::vector<Tensor> buffers_;  // From number 1 on. Buffer 0 is empty.
  std::map<TensorId, uint32_t> buffer_numbers_;
  uint64_t weight_bytes_ = 0;

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<std::pair<schema::Builtin, int>> codes_;
  Offsets<schema::Tensor> tensors_;
  std::map<TensorId, int32_t> tensor_numbers_;
};

}  // namespace

std::string EncodeModel(const TargetModel& model, const Target& target) {
  FlatEncoder encoder(model);
  if (encoder.weight_bytes() <= target.largest_inline_weights) return std::string(encoder.Encode(std::nullopt));
  // The offsets take the same room whatever they are.
  std::string file(encoder.Encode(Aligned(encoder.Encode(kAlignment).size())));
  encoder.AppendWeights(file);
  return file;
}

}  // namespace tensorctl::exporter::to_tflite
