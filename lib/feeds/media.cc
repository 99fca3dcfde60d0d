#include "lib/feeds/media.h"

#include "lib/base/exact_cast.h"
#include "lib/codecs/audio_file.h"
#include "lib/codecs/image.h"

namespace tensorctl {
namespace {

TensorSource FittedMedia(const Bytes& file, const Preprocessing& preprocessing, const Shape& declared) {
  const bool is_image = ImageFileTypeOf(file.view) != ImageFileType::kNone;
  const bool is_plain = preprocessing.mean == std::vector{0.0F} && preprocessing.scale == std::vector{1.0F};
  return {.read =
              [=](DType dtype) {
                if (dtype == DType::kString) return Tensor::Scalar(std::string(file.view));
                return ExactCast(is_image ? PictureForInput(file.view, dtype, declared, preprocessing)
                                          : ClipForInput(file.view, declared, preprocessing),
                                 dtype);
              },
          .is_plain_image = is_image && is_plain};
}

}  // namespace

bool IsMedia(std::string_view bytes) { return ImageFileTypeOf(bytes) != ImageFileType::kNone || IsAudioFile(bytes); }

TensorSource MediaSource(const Bytes& file, const Preprocessing& preprocessing) {
  TensorSource source = FittedMedia(file, preprocessing, Shape::Unknown());
  source.fitted_to = [file, preprocessing](const Shape& declared) {
    return FittedMedia(file, preprocessing, declared);
  };
  return source;
}

Tensor WithBatchAxis(const Tensor& value, const Shape& declared, bool is_example) {
  if (!declared.has_rank() && is_example && value.dtype() != DType::kString)
    return value.Reshaped(Shape{1} + value.shape());
  if (declared.rank() <= value.rank()) return value;
  return value.Reshaped(value.size() == 1 ? Shape(std::vector<int64_t>(declared.rank(), 1)) : Shape{1} + value.shape());
}

}  // namespace tensorctl
