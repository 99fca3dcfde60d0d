#include "lib/formats/keras/old_configs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lib/base/function_ref.h"

namespace tensorctl::keras {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr Renaming kOldClasses[] = {
    {"AtrousConvolution1D", "Conv1D"},
    {"AtrousConvolution2D", "Conv2D"},
    {"BatchNormalizationV1", "BatchNormalization"},
    {"BatchNormalizationV2", "BatchNormalization"},
    {"Convolution1D", "Conv1D"},
    {"Convolution2D", "Conv2D"},
    {"Convolution3D", "Conv3D"},
    {"Deconvolution2D", "Conv2DTranspose"},
    {"SeparableConvolution2D", "SeparableConv2D"},
    {"SyncBatchNormalization", "BatchNormalization"},
    {"TimeDistributedDense", "Dense"},
    {"UnifiedGRU", "GRU"},
    {"UnifiedLSTM", "LSTM"},
};

constexpr Renaming kOldKeys[] = {
    {"atrous_rate", "dilation_rate"},
    {"batch_input_shape", "batch_shape"},
    {"bias", "use_bias"},
    {"border_mode", "padding"},
    {"filter_length", "kernel_size"},
    {"inner_activation", "recurrent_activation"},
    {"length", "size"},
    {"nb_filter", "filters"},
    {"pool_length", "pool_size"},
    {"stride", "strides"},
    {"subsample", "strides"},
    {"subsample_length", "strides"},
};

void RenameKey(Json& config, std::string_view from, std::string_view to) {
  if (!config.contains(from)) return;
  config[to] = Json(config[from]);
  config.erase(from);
}

void JoinKeys(Json& config, std::initializer_list<std::string_view> parts, std::string_view whole) {
  for (const std::string_view part : parts) {
    if (!config.contains(part)) return;
    config[whole].push_back(Json(config[part]));
    config.erase(part);
  }
}

void VisitLayers(LayerSpec& layer, FunctionRef<void(LayerSpec&)> visit) {
  visit(layer);
  for (LayerSpec& child : layer.children) VisitLayers(child, visit);
}

}  // namespace

void CompleteKeras1(Architecture& architecture, std::string_view backend) {
  std::optional<bool> is_channels_first;
  bool convolves = false;
  VisitLayers(architecture.model, [&](const LayerSpec& layer) {
    if (!is_channels_first && layer.config.contains("dim_ordering"))
      is_channels_first = layer.config["dim_ordering"] == "th";
    convolves = convolves || layer.config.contains("kernel_size");
  });
  const bool is_th = is_channels_first.value_or(architecture.release.minor == 0);  // The default changed with 1.1.
  VisitLayers(architecture.model, [&](LayerSpec& layer) {
    const bool is_spatial = layer.type.ends_with("2D") || layer.type.ends_with("3D");
    if (is_spatial && !layer.config.contains("data_format"))
      layer.config["data_format"] = is_th ? "channels_first" : "channels_last";
  });
  architecture.is_theano = backend.empty() ? is_th : backend == "theano";
  if (architecture.is_theano && convolves) {
    architecture.warnings.push_back(
        fmt::format("Keras 1 does not record its back end; by {} it was Theano, so the kernels are flipped",
                    backend.empty() ? "dim_ordering" : "the names of the weights"));
  }
}

void ModernizeConfig(LayerSpec& layer) {
  if (const auto* old = std::ranges::find(kOldClasses, layer.type, &Renaming::first); old != std::end(kOldClasses))
    layer.type = old->second;
  Json& config = layer.config;
  for (const auto& [from, to] : kOldKeys) RenameKey(config, from, to);
  if (!layer.type.ends_with("Embedding")) RenameKey(config, "output_dim", "units");
  if (layer.type == "LeakyReLU") RenameKey(config, "alpha", "negative_slope");
  JoinKeys(config, {"nb_row", "nb_col"}, "kernel_size");
  JoinKeys(config, {"kernel_dim1", "kernel_dim2", "kernel_dim3"}, "kernel_size");
  if (config.contains("dim_ordering"))
    config["data_format"] = config["dim_ordering"] == "th" ? "channels_first" : "channels_last";
}

}  // namespace tensorctl::keras
