// TIFF files, and EXIF blocks, which are TIFF files with no pixels.
#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "cli/pictures/codecs.h"
#include "cli/terminal.h"

// These take the place of rare codecs in libtiff's archive. Each would bring another library into
// the command, and JBIG's is under the GPL.
extern "C" {
int TIFFInitJBIG(TIFF*, int) { return 1; }
int TIFFInitLERC(TIFF*, int) { return 1; }
int TIFFInitLZMA(TIFF*, int) { return 1; }
int TIFFInitWebP(TIFF*, int) { return 1; }
int TIFFInitZSTD(TIFF*, int) { return 1; }
}

namespace sard::cli {
namespace {

constexpr uint16_t kCodecsLeftOut[] = {COMPRESSION_JBIG, COMPRESSION_LERC, COMPRESSION_LZMA,
                                       COMPRESSION_WEBP, COMPRESSION_ZSTD};

// libtiff, reading from memory.
class TiffFile {
 public:
  TiffFile(std::string_view content, const char* mode, int64_t max_memory) : content_(content) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options, OnError, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, max_memory);
    tiff_ = TIFFClientOpenExt("TIFF", mode, this, OnRead, OnWrite, OnSeek, OnClose, OnSize, nullptr,
                              nullptr, options);
    TIFFOpenOptionsFree(options);
  }
  TiffFile(const TiffFile&) = delete;
  ~TiffFile() {
    if (tiff_) TIFFClose(tiff_);
  }

  TIFF* get() const { return tiff_; }  // Null if it could not be opened.
  template <class T>
  T Field(uint32_t tag, T otherwise = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &otherwise);
    return otherwise;
  }
  [[noreturn]] void Fail() const { FailAsDamaged(cause_); }

 private:
  static TiffFile& Of(void* handle) { return *static_cast<TiffFile*>(handle); }
  static int OnError(TIFF*, void* handle, const char*, const char* format, va_list arguments) {
    if (handle) std::vsnprintf(Of(handle).cause_, sizeof(cause_), format, arguments);
    return 1;
  }
  static tmsize_t OnRead(thandle_t handle, void* target, tmsize_t size) {
    TiffFile& file = Of(handle);
    if (file.at_ >= file.content_.size()) return 0;
    const size_t count = file.content_.copy(static_cast<char*>(target), size, file.at_);
    file.at_ += count;
    return static_cast<tmsize_t>(count);
  }
  static tmsize_t OnWrite(thandle_t, void*, tmsize_t) { return 0; }
  static toff_t OnSeek(thandle_t handle, toff_t offset, int from) {
    toff_t& at = Of(handle).at_;
    return at = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? at : OnSize(handle));
  }
  static int OnClose(thandle_t) { return 0; }
  static toff_t OnSize(thandle_t handle) { return Of(handle).content_.size(); }

  std::string_view content_;
  toff_t at_ = 0;
  char cause_[256] = "its sizes do not fit";
  TIFF* tiff_;
};

// Copies the samples as they are, from strips or tiles, with the channels together or apart.
void ReadSamples(const TiffFile& file, Raster& raster, const Limits& limits) {
  TIFF* const tiff = file.get();
  const Shape shape = raster.samples.shape();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int64_t block_width = is_tiled ? file.Field<uint32_t>(TIFFTAG_TILEWIDTH) : shape[1];
  const int64_t block_height =
      is_tiled ? file.Field<uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<int64_t>(file.Field<uint32_t>(TIFFTAG_ROWSPERSTRIP), shape[0]);
  CheckPictureSize(block_width, block_height, limits);
  const bool is_planar = file.Field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const auto sample_size = static_cast<int64_t>(ElementSize(raster.samples.type()));
  const int64_t pixel_size = shape[2] * sample_size, step = is_planar ? sample_size : pixel_size;
  std::vector<std::byte> block(block_width * block_height * step);
  for (int plane = 0; plane < (is_planar ? shape[2] : 1); ++plane) {
    for (int64_t top = 0; top < shape[0]; top += block_height) {
      for (int64_t left = 0; left < shape[1]; left += block_width) {
        const int64_t rows = std::min(block_height, shape[0] - top);
        const int64_t columns = std::min(block_width, shape[1] - left);
        const tmsize_t size =
            is_tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                           block.data(), std::ssize(block))
                     : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(),
                                            std::ssize(block));
        if (size < rows * block_width * step) file.Fail();
        for (int64_t y = 0; y < rows; ++y) {
          std::byte* const row = raster.Pixel(left, top + y) + plane * sample_size;
          for (int64_t x = 0; x < columns; ++x) {
            std::memcpy(row + x * pixel_size, &block[(y * block_width + x) * step], step);
          }
        }
      }
    }
  }
}

// For palettes, single bits, CMYK and YCbCr, which libtiff turns into 8-bit colours.
Raster ReadConverted(const TiffFile& file, uint32_t width, uint32_t height, const Limits& limits) {
  static_assert(std::endian::native == std::endian::little, "libtiff packs red lowest");
  if (char cause[1024]; !TIFFRGBAImageOK(file.get(), cause)) {
    FailAsUnreadable(Format("an unusual TIFF ({})", cause));
  }
  Raster raster(width, height, 4, kUInt8, limits);
  // libtiff can mirror but not turn, so it is asked for the order that the file has.
  if (!TIFFReadRGBAImageOriented(file.get(), width, height,
                                 reinterpret_cast<uint32_t*>(raster.samples.bytes()),
                                 file.Field<uint16_t>(TIFFTAG_ORIENTATION), /*stop_on_error=*/1)) {
    file.Fail();
  }
  return raster;
}

Raster ReadRaster(const TiffFile& file, const Limits& limits) {
  const auto width = file.Field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const auto height = file.Field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const int bits = file.Field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const int channels = file.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const int format = file.Field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const int photometric = file.Field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  if (format == SAMPLEFORMAT_INT) FailAsUnreadable("a TIFF of signed numbers, which have no white");
  const ElementType type = format == SAMPLEFORMAT_IEEEFP ? (bits == 32 ? kFloat32 : kUndefined)
                           : bits == 16                  ? kUInt16
                           : bits == 8                   ? kUInt8
                                                         : kUndefined;
  if (type == kUndefined || photometric > PHOTOMETRIC_RGB) {
    return ReadConverted(file, width, height, limits);
  }
  const int colours = photometric == PHOTOMETRIC_RGB ? 3 : 1;
  if (channels < colours || channels > colours + 1) {
    FailAsUnreadable(Format("a TIFF of {} bands", channels));
  }
  Raster raster(width, height, channels, type, limits);
  if (photometric == PHOTOMETRIC_MINISBLACK) raster.colours = Raster::Colours::kGrey;
  if (photometric == PHOTOMETRIC_MINISWHITE) raster.colours = Raster::Colours::kInvertedGrey;
  uint16_t count = 0;
  const uint16_t* extras = nullptr;
  if (channels > colours && TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &extras) &&
      count > 0) {
    if (*extras == EXTRASAMPLE_UNASSALPHA) raster.alpha = Raster::Alpha::kStraight;
    if (*extras == EXTRASAMPLE_ASSOCALPHA) raster.alpha = Raster::Alpha::kPremultiplied;
  }
  ReadSamples(file, raster, limits);
  return raster;
}

}  // namespace

Raster DecodeTiff(std::string_view content, const Limits& limits) {
  const TiffFile file(content, "r", limits.max_memory);
  if (!file.get()) file.Fail();
  const auto compression = file.Field<uint16_t>(TIFFTAG_COMPRESSION);
  if (std::ranges::count(kCodecsLeftOut, compression) > 0 || !TIFFIsCODECConfigured(compression)) {
    const TIFFCodec* codec = TIFFFindCODEC(compression);
    FailAsUnreadable(
        Format("a TIFF with compression {}", codec ? codec->name : std::to_string(compression)));
  }
  Raster raster = ReadRaster(file, limits);
  raster.orientation = file.Field<uint16_t>(TIFFTAG_ORIENTATION);
  return raster;
}

int ExifOrientation(std::string_view exif) {
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  // With "h", libtiff stops after the header, and does not miss the picture's size.
  const TiffFile file(exif, "rh", /*max_memory=*/1 << 24);
  if (!file.get()) return 1;
  uint32_t directory = 0;
  std::memcpy(&directory, &exif[4], sizeof(directory));
  if (TIFFIsByteSwapped(file.get())) TIFFSwabLong(&directory);
  TIFFCreateDirectory(file.get());  // Sets up what "h" skipped, and reading any tag needs.
  if (!TIFFReadEXIFDirectory(file.get(), directory)) return 1;
  // There it is a tag that libtiff does not know, so it comes as a list, of the file's own type.
  const TIFFField* field = TIFFFindField(file.get(), TIFFTAG_ORIENTATION, TIFF_ANY);
  uint32_t count = 0;
  const void* values = nullptr;
  if (!field || !TIFFGetField(file.get(), TIFFTAG_ORIENTATION, &count, &values) || count == 0) {
    return 1;
  }
  if (TIFFFieldDataType(field) == TIFF_LONG) return *static_cast<const int32_t*>(values);
  return TIFFFieldDataType(field) == TIFF_SHORT ? *static_cast<const uint16_t*>(values) : 1;
}

}  // namespace sard::cli
