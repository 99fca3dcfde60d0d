#include "cli/result_flags.h"

#include <cmath>

#include "cli/console.h"
#include "cli/item_flags.h"
#include "lib/analysis/infer_tensors.h"
#include "lib/base/place.h"

namespace tensorctl::cli {
namespace {

void KeepOutputOfTokens(OpenModel& open) {
  const std::vector<TensorInfo> infos = InferTensors(open.model.graph, TensorsOf(open.outputs));
  std::vector<Endpoint> sequences;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (infos[i].shape.rank() == 3) sequences.push_back(open.outputs[i]);
  }
  if (sequences.size() == 1) open.outputs = sequences;
}

}  // namespace

void ResultFlags::Declare(Flags& flags) {
  flags.Switch("--dequantize", dequantizes_, "Give the real values of quantized outputs, not their integers");
  flags.Text("--pool", "mean|first", pooling_,
             "Give one vector for a text's tokens, leaving out those that the mask does");
  flags.Switch("--softmax", softmax_, "Turn logits into probabilities, along the last axis");
  flags.Integer("--top-k", top_k_, 1, 1 << 20, "In place of the scores along the last axis, give the best classes");
  flags.Text("--labels", "FILE", labels_,
             "With --top-k: the classes' names, one a line (default: those packed in the model)");
  flags.Text("--to", "png|jpeg", format_, "With --each and a folder: write each result as a picture");
  flags.Text("--pixel-range", "BLACK,WHITE", pixel_range_,
             "The values of those in a result that is written as a picture (default: 0,255)");
}

void ResultFlags::Check(bool expects) const {
  if (!labels_.empty() && top_k_ == 0) Fail(ErrorKind::kUsage, "--labels needs --top-k");
  if (top_k_ > 0 && expects) Fail(ErrorKind::kUsage, "--expect does not work with --top-k");
  if (pools() && pooling_ != "mean" && pooling_ != "first")
    Fail(ErrorKind::kUsage, "--pool takes mean or first, not {}", pooling_);
}

Readout ResultFlags::ReadoutFor(OpenModel& open, bool has_fetches) const {
  Readout readout{!pools() ? Readout::kNone : pooling_ == "mean" ? Readout::kMean : Readout::kFirst, softmax_, top_k_};
  if (pools() && !has_fetches && open.outputs.size() > 1) KeepOutputOfTokens(open);
  if (readout.is_active()) OnlyOutput(open, pools() ? "--pool" : softmax_ ? "--softmax" : "--top-k");
  if (!labels_.empty()) {
    readout.labels = ReadLabels(labels_);
  } else if (top_k_ > 0 && open.model.labels) {
    readout.labels = At(open.model.path, [&] { return open.model.labels(open.outputs[0].tensor); });
    readout.are_labels_packed = true;
  }
  return readout;
}

std::optional<PictureEncoding> ResultFlags::PicturesFor(const std::string& output) const {
  std::optional<PictureEncoding> pictures = PictureEncodingOf(format_.empty() ? output : '.' + format_);
  if (!format_.empty() && (!pictures || !output.ends_with('/')))
    Fail(ErrorKind::kUsage, "--to takes png or jpeg, and needs an --output that ends in /");
  if (pixel_range_.empty()) return pictures;
  const std::vector<float> range = ParseFractions(pixel_range_);
  if (range.size() != 2 || !std::isfinite(range[1] - range[0]) || range[0] == range[1])
    Fail(ErrorKind::kUsage, "--pixel-range takes two numbers, such as 0,1 or -1,1, not {}", pixel_range_);
  if (pictures) pictures->range = {range[0], range[1]};
  if (!pictures) PrintWarning("--pixel-range does not apply, since no picture is written");
  return pictures;
}

std::string ResultFlags::NewerFlagsText() const {
  if (!softmax_ && !pools() && format_.empty()) return "";
  return fmt::format("{} {} {} {}", softmax_, pooling_, format_, pixel_range_);
}

}  // namespace tensorctl::cli
