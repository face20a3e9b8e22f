#include <png.h>

#include <bit>
#include <charconv>
#include <new>
#include <sstream>
#include <string>

#include "cli/pictures/codecs.h"

namespace sard::cli {
namespace {

// Before PNG had a chunk for EXIF, ImageMagick and GIMP kept it as text: a name, a length, and
// lines in hexadecimal.
std::string RawProfile(const char* text) {
  std::istringstream words(text);
  std::string word, bytes;
  words >> word >> word;
  while (words >> word) {
    for (size_t at = 0; at + 2 <= word.size(); at += 2) {
      uint8_t byte = 0;
      std::from_chars(&word[at], &word[at] + 2, byte, 16);
      bytes += static_cast<char>(byte);
    }
  }
  return bytes;
}

class PngReader {
 public:
  explicit PngReader(std::string_view content)
      : unread_(content),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Raster Read(const Limits& limits) {
    if (!info_) throw std::bad_alloc();
    int passes = 0;
    jump_.Guard([&] {
      png_set_read_fn(png_, this, OnRead);
      png_read_info(png_, info_);
      png_set_expand(png_);  // Palettes, depths under 8, and a colour that is transparent.
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int64_t height = png_get_image_height(png_, info_);
    const int channels = png_get_channels(png_, info_);
    Raster raster(png_get_image_width(png_, info_), height, channels,
                  png_get_bit_depth(png_, info_) == 16 ? kUInt16 : kUInt8, limits);
    if (channels < 3) raster.colours = Raster::Colours::kGrey;
    if (channels % 2 == 0) raster.alpha = Raster::Alpha::kStraight;
    jump_.Guard([&] {
      for (int64_t i = 0; i < passes * height; ++i) {
        png_read_row(png_, reinterpret_cast<png_bytep>(raster.Pixel(0, i % height)), nullptr);
      }
      png_read_end(png_, info_);  // EXIF may follow the pixels.
    });
    raster.orientation = ExifOrientation(Exif());
    return raster;
  }

 private:
  std::string Exif() const {
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
      return {reinterpret_cast<const char*>(exif), size};
    }
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (int i = 0; i < count; ++i) {
      if (texts[i].key == std::string_view("Raw profile type exif"))
        return RawProfile(texts[i].text);
    }
    return "";
  }

  static void OnError(png_structp png, png_const_charp cause) {
    static_cast<PngReader*>(png_get_error_ptr(png))->jump_.Jump(cause);
  }
  static void OnWarning(png_structp, png_const_charp) {}  // These never concern the pixels.
  static void OnRead(png_structp png, png_bytep target, size_t size) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "it ends early");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), size));
  }

  JumpTarget jump_{};
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Raster DecodePng(std::string_view content, const Limits& limits) {
  return PngReader(content).Read(limits);
}

}  // namespace sard::cli
