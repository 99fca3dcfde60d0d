// The recurrent layers that TensorFlow runs only through cuDNN, and the ops that pack and unpack their parameters.
#include <limits>

#include "lib/base/cast.h"
#include "lib/ops/cudnn/network.h"
#include "lib/ops/fused/constant_filter.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

enum RnnInput { kSequences, kHidden, kCell, kParams, kLengths };

bool IsTimeMajor(const NodeContext& c) {
  const bool* is_time_major = c.attrs().FindAs<bool>("time_major");
  return is_time_major == nullptr || *is_time_major;
}

// 0 for none.
int64_t ProjectionOf(const NodeContext& c, const CudnnNetwork& network) {
  const auto* given = c.attrs().FindAs<int64_t>("num_proj");
  const int64_t size = given != nullptr ? *given : 0;
  Require(size == 0 || network.cell == cpu::RnnCell::kLstm, "num_proj is {}, but only an LSTM can project", size);
  Require(size >= 0 && (network.units == kUnknownDim || size <= network.units),
          "num_proj is {}, but must be from 0 to the number of units", size);
  return size;
}

// The states are [passes, batch, size] if time is major, and else [batch, passes, size]. TensorFlow hands both to cuDNN
// as they lie, so the elements are in the first order either way.
CudnnNetwork NetworkOfOperands(const NodeContext& c) {
  CudnnNetwork network(c.attrs());
  const int64_t passes = c.shape(kHidden)[IsTimeMajor(c) ? 0 : 1];
  Require(passes == kUnknownDim || passes % network.directions == 0,
          "input_h has shape {}, but needs two states for each bidirectional layer", c.shape(kHidden));
  network.layers = passes == kUnknownDim ? kUnknownDim : passes / network.directions;
  network.inputs = c.shape(kSequences)[2];
  network.outputs = c.shape(kHidden)[2];
  network.units = network.cell == cpu::RnnCell::kLstm ? c.shape(kCell)[2] : network.outputs;
  const int64_t projection = ProjectionOf(c, network);
  network.outputs = MergeDims(network.outputs, projection > 0 ? projection : network.units,
                              projection > 0 ? "the size of input_h and num_proj" : "the sizes of input_h and input_c");
  network.Check(c.attrs());
  return network;
}

void RequireParams(const InferContext& c, int input, const CudnnNetwork& network) {
  if (!network.is_known()) return;
  Require(Compatible(c.shape(input).size(), network.ParamCount()),
          "params has {} values, but {} layers of {} units on {} features need {}", c.shape(input).size(),
          network.layers, network.units, network.inputs, network.ParamCount());
}

void InferRnn(InferContext& c) {
  const bool is_lstm = CudnnNetwork(c.attrs()).cell == cpu::RnnCell::kLstm;
  const int batch_axis = IsTimeMajor(c) ? 1 : 0;
  Shape output = c.ShapeOfRank(kSequences, 3);
  Shape hidden = c.ShapeOfRank(kHidden, 3);
  int64_t batch = MergeDims(output[batch_axis], hidden[batch_axis], "the batch sizes of input and input_h");
  if (c.num_inputs() > kLengths)
    batch = MergeDims(batch, c.ShapeOfRank(kLengths, 1)[0], "the batch size and the number of sequence_lengths");
  output.Set(batch_axis, batch);
  hidden.Set(batch_axis, batch);
  Shape cell;
  if (is_lstm) {
    cell =
        MergeShapes(c.ShapeOfRank(kCell, 3), {hidden[0], hidden[1], kUnknownDim}, "the shapes of input_c and input_h");
  }
  const CudnnNetwork network = NetworkOfOperands(c);
  RequireParams(c, kParams, network);
  if (network.layers > 1 && c.attrs().Bool("is_training") && c.attrs().Float("dropout") > 0)
    FailUnsupported("dropout between its layers is not supported; export the model with training=False");
  output.Set(2, MultiplyDims(network.directions, network.outputs));
  c.set_shape(0, output);
  c.set_shape(1, hidden);
  c.set_shape(2, cell);
  // These hold what cuDNN's backward pass needs.
  for (int i = 3; i < c.num_outputs(); ++i) c.set_shape(i, {0});
}

std::vector<cpu::RnnLayer> PreparePasses(const CudnnNetwork& network, cpu::RnnShape shape, const cpu::Filter& params) {
  std::vector<cpu::RnnLayer> passes;
  for (int64_t pass = 0; pass < network.passes() && shape.steps > 0 && shape.batch > 0; ++pass) {
    shape.inputs = network.InputsOf(pass);
    shape.is_reversed = pass % network.directions == 1;
    passes.emplace_back(shape, network.OffsetsOf(pass), params);
  }
  return passes;
}

void RunPasses(RunContext& r, const CudnnNetwork& network, const cpu::RnnShape& shape,
               std::span<const cpu::RnnLayer> passes) {
  const auto lengths = r.num_inputs() > kLengths ? r.input(kLengths).values<int32_t>() : std::span<const int32_t>();
  for (const int32_t length : lengths) {
    Require(length >= 0 && length <= shape.steps, "sequence_lengths holds {}, but input has {} steps", length,
            shape.steps);
  }
  const bool is_lstm = network.cell == cpu::RnnCell::kLstm;
  for (int i = 0; i < r.num_outputs(); ++i) ClearElements(r.output(i));
  CopyElements(r.input(kHidden), 0, r.output(1), 0, r.output(1).size());
  if (is_lstm) CopyElements(r.input(kCell), 0, r.output(2), 0, r.output(2).size());
  Tensor input = r.input(kSequences);
  for (int64_t pass = 0; pass < std::ssize(passes);) {
    const bool is_last = pass + network.directions == network.passes();
    Tensor output = is_last ? r.output(0) : Tensor::Zeros(input.dtype(), r.output(0).shape());
    for (int64_t direction = 0; direction < network.directions; ++direction, ++pass) {
      const auto state = [&](int i, int64_t size) {
        return r.output(i).Part(pass * shape.batch * size, {shape.batch, size});
      };
      passes[pass].Run({r.input(kParams), input, lengths, state(1, shape.outputs),
                        is_lstm ? state(2, shape.units) : Tensor(), output, direction * shape.outputs});
    }
    input = output;
  }
}

Kernel RnnCpu(const PrepareContext& c) {
  const CudnnNetwork network = NetworkOfOperands(c);
  const bool is_time_major = IsTimeMajor(c);
  const cpu::RnnShape shape{.cell = network.cell,
                            .steps = c.shape(kSequences)[is_time_major ? 0 : 1],
                            .batch = c.shape(kSequences)[is_time_major ? 1 : 0],
                            .units = network.units,
                            .outputs = network.outputs,
                            .is_time_major = is_time_major};
  if (!c.input(kParams).value) {
    return [=](RunContext& r) { RunPasses(r, network, shape, PreparePasses(network, shape, {r.input(kParams)})); };
  }
  return [=, passes = PreparePasses(network, shape, ConstantFilter(c, kParams))](RunContext& r) {
    RunPasses(r, network, shape, passes);
  };
}

double RnnFlops(const PrepareContext& c) {
  const CudnnNetwork network = NetworkOfOperands(c);
  const auto weights = static_cast<double>(network.OffsetsOf(0).biases);
  return 2 * weights * static_cast<double>(c.shape(kSequences).size(0, 2));
}

// The ops on parameters get the sizes as their first inputs.
constexpr int kSizeInputs = 3;

CudnnNetwork NetworkOfSizes(const NodeContext& c, FunctionRef<std::optional<int64_t>(int)> given) {
  const auto size = [&](int i) {
    const std::optional<int64_t> value = given(i);
    Require(value.value_or(0) >= 0, "{} is {}, but must be positive", c.InputName(i), value.value_or(0));
    return value.value_or(kUnknownDim);
  };
  CudnnNetwork network(c.attrs());
  network.layers = size(0);
  network.units = size(1);
  network.inputs = size(2);
  const int64_t projection = ProjectionOf(c, network);
  network.outputs = projection > 0 ? projection : network.units;
  network.Check(c.attrs());
  return network;
}

CudnnNetwork NetworkOfSizes(const InferContext& c) {
  for (int i = 0; i < kSizeInputs; ++i) c.RequireScalar(i);
  return NetworkOfSizes(c, [&](int i) { return c.Int(i); });
}

// Of each weight, then each bias, in the order of the packed vector. There must be as many as the op has.
std::vector<Shape> CanonicalShapes(const CudnnNetwork& network, int weights, int biases) {
  const int64_t needed_biases = MultiplyDims(network.passes(), 2 * network.gates());
  const int64_t needed_weights = AddDims(needed_biases, network.projects() ? network.passes() : 0);
  Require(weights == needed_weights && biases == needed_biases,
          "it has {} weights and {} biases, but its {} layers have {} and {}", weights, biases, network.layers,
          needed_weights, needed_biases);
  std::vector<Shape> shapes;
  for (int64_t pass = 0; pass < network.passes(); ++pass) {
    shapes.insert(shapes.end(), network.gates(), {network.units, network.InputsOf(pass)});
    shapes.insert(shapes.end(), network.gates(), {network.units, network.outputs});
    if (network.projects()) shapes.push_back({network.outputs, network.units});
  }
  shapes.insert(shapes.end(), biases, {network.units});
  return shapes;
}

void InferParamsSize(InferContext& c) {
  NetworkOfSizes(c);
  c.set_shape(0, {1});
}

Kernel ParamsSizeCpu(const PrepareContext& c) {
  const int64_t count = NetworkOfSizes(c, [&](int i) { return std::optional(c.Int(i)); }).ParamCount();
  Require(c.output(0).dtype == DType::kInt64 || count <= std::numeric_limits<int32_t>::max(),
          "{} does not fit in int32", count);
  return [count](RunContext& r) { CastElements(Tensor::Scalar(count), r.output(0)); };
}

void InferPackParams(InferContext& c) {
  const CudnnNetwork network = NetworkOfSizes(c);
  if (!network.is_known()) return c.set_shape(0, {kUnknownDim});
  int input = kSizeInputs;
  for (const Shape& shape : CanonicalShapes(network, c.InputsNamed("weights").count, c.InputsNamed("biases").count)) {
    Require(Compatible(c.shape(input).size(), shape.size()), "{} has shape {}, but must have {}", c.InputName(input),
            c.shape(input), shape);
    ++input;
  }
  c.set_shape(0, {network.ParamCount()});
}

Kernel PackParamsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    int64_t offset = 0;
    for (int i = kSizeInputs; i < r.num_inputs(); ++i) {
      CopyElements(r.input(i), 0, r.output(0), offset, r.input(i).size());
      offset += r.input(i).size();
    }
  };
}

void InferUnpackParams(InferContext& c) {
  const CudnnNetwork network = NetworkOfSizes(c);
  if (!network.is_known()) return;
  RequireParams(c, kSizeInputs, network);
  int output = 0;
  for (const Shape& shape : CanonicalShapes(network, c.OutputsNamed("weights").count, c.OutputsNamed("biases").count))
    c.set_shape(output++, shape);
}

Kernel UnpackParamsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    int64_t offset = 0;
    for (int i = 0; i < r.num_outputs(); ++i) {
      CopyElements(r.input(kSizeInputs), offset, r.output(i), 0, r.output(i).size());
      offset += r.output(i).size();
    }
  };
}

// A macro, since only literals can be joined at compile time.
#define TENSORCTL_CUDNN_ATTRS                                                                                         \
  "T: {floats}; rnn_mode: {'rnn_relu', 'rnn_tanh', 'lstm', 'gru'} = 'lstm'; "                                         \
  "input_mode: {'linear_input', 'skip_input', 'auto_select'} = 'linear_input'; "                                      \
  "direction: {'unidirectional', 'bidirectional'} = 'unidirectional'; dropout: float = 0; seed: int = 0; seed2: int " \
  "= 0; "

constexpr std::string_view kRnnInputs = "input: T; input_h: T; input_c: T; params: T";
constexpr std::string_view kRnnOutputs = "output: T; output_h: T; output_c: T; reserve_space: T; host_reserved: int8";
constexpr std::string_view kRnnAttrs = TENSORCTL_CUDNN_ATTRS "is_training: bool = true";
constexpr std::string_view kCanonicalAttrs = TENSORCTL_CUDNN_ATTRS "num_params: int >= 1";
constexpr std::string_view kCanonicalV2Attrs =
    TENSORCTL_CUDNN_ATTRS "num_params_weights: int >= 1; num_params_biases: int >= 1; num_proj: int = 0";
constexpr std::string_view kUnpackInputs = "num_layers: int32; num_units: int32; input_size: int32; params: T";

constexpr OpDef kOps[] = {
    {"CudnnRNN", kRnnInputs, "output: T; output_h: T; output_c: T; reserve_space: T", kRnnAttrs, InferRnn, RnnCpu,
     kWidensHalves, 0, RnnFlops},
    {"CudnnRNNV2", kRnnInputs, kRnnOutputs, kRnnAttrs, InferRnn, RnnCpu, kWidensHalves, 0, RnnFlops},
    {"CudnnRNNV3", "input: T; input_h: T; input_c: T; params: T; sequence_lengths: int32", kRnnOutputs,
     TENSORCTL_CUDNN_ATTRS "num_proj: int = 0; is_training: bool = true; time_major: bool = true", InferRnn, RnnCpu,
     kWidensHalves, 0, RnnFlops},
    {"CudnnRNNParamsSize", "num_layers: int32; num_units: int32; input_size: int32", "params_size: S",
     TENSORCTL_CUDNN_ATTRS "S: {index}; num_proj: int = 0", InferParamsSize, ParamsSizeCpu},
    {"CudnnRNNCanonicalToParams",
     "num_layers: int32; num_units: int32; input_size: int32; weights: num_params * T; biases: num_params * T",
     "params: T", kCanonicalAttrs, InferPackParams, PackParamsCpu},
    {"CudnnRNNCanonicalToParamsV2",
     "num_layers: int32; num_units: int32; input_size: int32; weights: num_params_weights * T; "
     "biases: num_params_biases * T",
     "params: T", kCanonicalV2Attrs, InferPackParams, PackParamsCpu},
    {"CudnnRNNParamsToCanonical", kUnpackInputs, "weights: num_params * T; biases: num_params * T", kCanonicalAttrs,
     InferUnpackParams, UnpackParamsCpu},
    {"CudnnRNNParamsToCanonicalV2", kUnpackInputs, "weights: num_params_weights * T; biases: num_params_biases * T",
     kCanonicalV2Attrs, InferUnpackParams, UnpackParamsCpu},
};

#undef TENSORCTL_CUDNN_ATTRS

}  // namespace

std::span<const OpDef> CudnnRnnOps() { return kOps; }

}  // namespace tensorctl
