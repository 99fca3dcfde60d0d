// TIFF through libtiff. Gray and RGB in strips are read as they are stored, which keeps 16 bits; libtiff renders every
// other kind as 8-bit RGBA.
#include <tiffio.h>

#include <cstdarg>
#include <cstdio>
#include <memory>

#include "lib/base/shared_library.h"
#include "lib/codecs/memory_file.h"
#include "lib/codecs/picture.h"

namespace tensorctl {
namespace {

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

thread_local char tiff_error[200];

void KeepTiffError(const char* /*module*/, const char* format, va_list arguments) {
  std::vsnprintf(tiff_error, sizeof(tiff_error), format, arguments);
}

void RequireTiff(bool succeeded) { Require(succeeded, "bad TIFF data: {}", std::string_view(tiff_error)); }

Tiff OpenTiff(MemoryFile& file) {
  [[maybe_unused]] static const TIFFErrorHandler kReplaced[] = {
      TENSORCTL_FROM(TIFF, TIFFSetErrorHandler)(KeepTiffError), TENSORCTL_FROM(TIFF, TIFFSetWarningHandler)(nullptr)};
  tiff_error[0] = '\0';
  Tiff tiff(
      TENSORCTL_FROM(TIFF, TIFFClientOpen)(
          "image", "rm", &file,
          [](thandle_t self, void* to, tmsize_t count) -> tmsize_t { return MemoryFile::At(self).Read(to, count); },
          [](thandle_t /*self*/, void* /*from*/, tmsize_t /*count*/) -> tmsize_t { return 0; },
          [](thandle_t self, toff_t offset, int whence) -> toff_t {
            return MemoryFile::At(self).Seek(static_cast<int64_t>(offset), whence);
          },
          [](thandle_t /*self*/) { return 0; }, [](thandle_t self) -> toff_t { return MemoryFile::At(self).size(); },
          nullptr, nullptr),
      TENSORCTL_FROM(TIFF, TIFFClose));
  RequireTiff(tiff != nullptr);
  return tiff;
}

template <class T>
T TiffField(const Tiff& tiff, uint32_t tag) {
  T value = 0;
  TENSORCTL_FROM(TIFF, TIFFGetFieldDefaulted)(tiff.get(), tag, &value);
  return value;
}

}  // namespace

StoredPicture DecodeTiff(std::string_view bytes) {
  MemoryFile file{bytes};
  const Tiff tiff = OpenTiff(file);
  const auto height = TiffField<uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
  const auto width = TiffField<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH);
  const int bits = TiffField<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  const int channels = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const int orientation = TiffField<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  if (TiffField<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || bits > 16 || channels > 4) {
    FailUnsupported(
        "a TIFF of signed, floating-point or 32-bit samples, or of more than 4 channels, is data with no "
        "range of colors; save it as .npy");
  }
  const int photometric = TiffField<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  const bool is_plain = photometric == (channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB) &&
                        (bits == 8 || bits == 16) && TENSORCTL_FROM(TIFF, TIFFIsTiled)(tiff.get()) == 0 &&
                        TiffField<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
  if (!is_plain) {
    Tensor pixels = AllocatePixels(DType::kUInt8, {height, width, 4});
    // Asking for the file's own orientation leaves the rows as they are stored.
    RequireTiff(TENSORCTL_FROM(TIFF, TIFFReadRGBAImageOriented)(tiff.get(), width, height,
                                                                reinterpret_cast<uint32_t*>(pixels.mutable_bytes()),
                                                                orientation, 1) != 0);
    return {pixels, orientation};
  }
  Tensor pixels = AllocatePixels(bits == 8 ? DType::kUInt8 : DType::kUInt16, {height, width, channels});
  const size_t row_bytes = pixels.byte_size() / height;
  RequireTiff(TENSORCTL_FROM(TIFF, TIFFScanlineSize64)(tiff.get()) == row_bytes);
  for (uint32_t y = 0; y < height; ++y)
    RequireTiff(TENSORCTL_FROM(TIFF, TIFFReadScanline)(tiff.get(), pixels.mutable_bytes() + y * row_bytes, y, 0) > 0);
  return {pixels, orientation};
}

}  // namespace tensorctl
