// A task takes a band of one image's rows, and slides down it a chunk at a time. Bands overlap in the expanded rows
// that they need, so where they would be thin, tasks take a block of channels instead, and the projection follows on
// its own.
#include "kernels/cpu/separable.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/direct.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/pixels.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kChunkFloats = 48 * 1024;      // Leaves most of a 512 KiB L2 cache to the weights, input and output.
constexpr int64_t kLeastPixels = 4 * kTileRows;  // For a GEMM to repay reading its weights.
constexpr int64_t kBlockChannels = 4 * kMostLanes;

class SeparableBlock {
 public:
  explicit SeparableBlock(const SeparableStages& stages)
      : shape_(stages.depthwise.shape),
        depthwise_(shape_, stages.depthwise.filter),
        epilogue_(stages.depthwise.epilogue) {
    if (stages.expand) expand_.emplace(*stages.expand);
    if (stages.project) project_.emplace(*stages.project);
    CutTasks();
  }

  void operator()(const float* input, const float* residual, float* out, float* means) const {
    const int64_t channels = shape_.channels;
    const bool projects_after = project_ && !projects_in_bands_;
    const Scratch padded(expand_ ? expand_->gemm.padded_floats() : 0);
    const Scratch unprojected(projects_after ? MultiplyDims(shape_.output_pixels(), channels) : 0);
    const Scratch row_sums(means != nullptr ? shape_.batch * shape_.height().output * channels : 0);
    // A block of channels is one task's alone, so on a first run that task can pack its weights.
    const PanelsOfRun expand_panels(expand_ ? &expand_->gemm.weights() : nullptr,
                                    bands_ * shape_.batch > 1 || blocks_ == 1);
    const PanelsOfRun project_panels(projects_in_bands_ ? &project_->gemm.weights() : nullptr, true);
    const Destination last = project_ ? Destination{out, project_->filters, &project_->epilogue, residual}
                                      : Destination{out, channels, &epilogue_, residual};
    const Job job{expand_ ? expand_->gemm.Padded(input, padded.data()) : input, expand_panels, project_panels,
                  projects_after ? Destination{unprojected.data(), channels, &epilogue_} : last,
                  means != nullptr ? row_sums.data() : nullptr};
    ParallelTasks(shape_.batch * bands_ * blocks_, [&](int64_t task) { RunTask(task, job); });
    if (projects_after) project_->gemm(unprojected.data(), last);
    const int64_t height = shape_.height().output;
    for (int64_t image = 0; means != nullptr && image < shape_.batch; ++image) {
      SumOfLine(row_sums.data() + image * height * channels, channels, height, channels,
                1 / static_cast<float>(height * shape_.width().output), means + image * channels);
    }
  }

 private:
  struct GemmStage {
    explicit GemmStage(const ConvStage& stage)
        : gemm(stage.shape, stage.filter), epilogue(stage.epilogue), filters(stage.shape.filters) {}

    DirectConvolution gemm;
    Epilogue epilogue;
    int64_t filters;
  };

  struct Job {
    const float* input;
    const PanelsOfRun& expand_panels;
    const PanelsOfRun& project_panels;
    Destination out;
    float* row_sums;
  };

  int64_t Extent() const { return (shape_.height().taps - 1) * shape_.height().dilation + 1; }

  void CutTasks() {
    const WindowAxis& height = shape_.height();
    const int64_t overlap = expand_ ? std::max<int64_t>(Extent() - height.stride, 0) : 0;
    // How many bands repeat at most 1 / `divisor` of the expansion.
    const auto most_bands = [&](int64_t divisor) {
      return std::min(overlap == 0 ? height.output : 1 + height.input / (divisor * overlap), height.output);
    };
    const int64_t pixels = height.output * shape_.width().output;
    const int64_t needed = CeilDiv(ThreadCount(), shape_.batch);
    if (needed <= most_bands(7) || !expand_ || shape_.channels <= kBlockChannels) {
      // Spare bands let a thread that is ahead help one that is behind.
      const int64_t spare = std::min(most_bands(25), pixels / (2 * kLeastPixels)) / needed;
      bands_ = std::min(needed * (ThreadCount() == 1 ? 1 : std::clamp<int64_t>(spare, 1, 4)), height.output);
    } else {
      blocks_ = CeilDiv(shape_.channels, kBlockChannels);
      bands_ = std::min(CeilDiv(needed, blocks_), most_bands(3));
    }
    const int64_t pixels_per_row =
        (expand_ ? std::min(height.stride, height.input) * shape_.width().input : 0) + shape_.width().output;
    const int64_t band_rows = CeilDiv(height.output, bands_);
    const int64_t fitting =
        std::max(kChunkFloats / (pixels_per_row * BlockWidth()), CeilDiv(kLeastPixels, shape_.width().output));
    chunk_rows_ = CeilDiv(band_rows, CeilDiv(band_rows, fitting));
    projects_in_bands_ = project_ && blocks_ == 1 && pixels / bands_ >= kLeastPixels &&
                         ProjectsInChunks(shape_.channels, project_->filters, chunk_rows_ * shape_.width().output);
  }

  int64_t BlockWidth() const { return blocks_ == 1 ? PackedColumns(shape_.channels) : kBlockChannels; }

  // The expanded rows of one image that a task holds.
  struct Window {
    float* data;
    int64_t first = 0;
    int64_t end = 0;
  };

  // Keeps the rows that the output rows [first, end) still need, and expands the rest.
  void Slide(Window& window, int64_t image, int64_t first, int64_t end, int64_t column, int64_t count,
             const Job& job) const {
    const WindowAxis& height = shape_.height();
    const int64_t width = shape_.width().input;
    const int64_t row_floats = width * BlockWidth();
    const int64_t top = std::clamp<int64_t>(height.Source(first, 0), 0, height.input);
    const int64_t bottom = std::clamp<int64_t>(height.Source(end - 1, 0) + Extent(), top, height.input);
    const int64_t kept = std::max<int64_t>(window.end - top, 0);
    if (kept > 0)
      std::memmove(window.data, window.data + (top - window.first) * row_floats, kept * row_floats * sizeof(float));
    window = {window.data, top, bottom};
    expand_->gemm.plan().RunPart(
        job.input, job.expand_panels,
        {(image * height.input + top + kept) * width, (image * height.input + bottom) * width, column, column + count},
        {window.data + kept * row_floats, BlockWidth(), &expand_->epilogue, nullptr, column});
  }

  void RunTask(int64_t task, const Job& job) const {
    const WindowAxis& height = shape_.height();
    const int64_t width = shape_.width().output;
    const int64_t image = task / blocks_ / bands_;
    const int64_t band = task / blocks_ % bands_;
    const int64_t column = task % blocks_ * kBlockChannels;
    const int64_t count = std::min(BlockWidth(), shape_.channels - column);
    const int64_t window_rows = std::min((chunk_rows_ - 1) * height.stride + Extent(), height.input);
    const Scratch expanded(expand_ ? window_rows * shape_.width().input * BlockWidth() : 0);
    const Scratch filtered(projects_in_bands_ ? chunk_rows_ * width * shape_.channels : 0);
    Window window{expanded.data()};
    const int64_t band_end = height.output * (band + 1) / bands_;
    for (int64_t first = height.output * band / bands_; first < band_end; first += chunk_rows_) {
      const int64_t rows = std::min(chunk_rows_, band_end - first);
      const int64_t row = image * height.output + first;
      if (expand_) Slide(window, image, first, first + rows, column, count, job);
      const Band input = expand_ ? Band{window.data, image * height.input + window.first, BlockWidth()}
                                 : Band{job.input, 0, shape_.channels};
      const Destination to = projects_in_bands_ ? Destination{filtered.data(), shape_.channels, &epilogue_}
                                                : job.out.At(row * width, column);
      depthwise_.Run(input, row, row + rows, count, to);
      for (int64_t i = 0; job.row_sums != nullptr && i < rows; ++i)
        SumOfLine(to.At(i * width, 0).data, to.row_stride, width, count, 1,
                  job.row_sums + (row + i) * shape_.channels + column);
      if (!projects_in_bands_) continue;
      project_->gemm.plan().RunPart(filtered.data(), job.project_panels, {0, rows * width, 0, project_->filters},
                                    job.out.At(row * width, 0));
    }
  }

  ConvShape shape_;
  DepthwiseRows depthwise_;
  Epilogue epilogue_;
  std::optional<GemmStage> expand_;
  std::optional<GemmStage> project_;
  int64_t bands_ = 1;  // Per image.
  int64_t blocks_ = 1;
  int64_t chunk_rows_ = 1;
  bool projects_in_bands_ = false;
};

}  // namespace

// The costs are floats from beyond the core's own cache, for each chunk.
bool ProjectsInChunks(int64_t channels, int64_t filters, int64_t chunk_pixels) {
  constexpr int64_t kCachedWeights = 96 * 1024;
  const int64_t rereading_weights = channels * filters <= kCachedWeights ? 0 : channels * filters;
  const int64_t storing_and_reading_pixels = 2 * chunk_pixels * channels;
  return rereading_weights < storing_and_reading_pixels;
}

Separable PrepareSeparable(const SeparableStages& stages) { return SeparableBlock(stages); }

}  // namespace tensorctl::cpu
