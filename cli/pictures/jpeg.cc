#include <cstdio>
// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
// This line keeps them in that order.
#include <jerror.h>

#include "cli/pictures/codecs.h"

namespace sard::cli {
namespace {

// Real files have about ten. Each costs a pass over the picture, however few bytes it takes.
constexpr int kMostScans = 500;

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  Raster Read(std::string_view content, const Limits& limits) {
    jump_.Guard([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(content.data()), content.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    if (jpeg_.out_color_space == JCS_UNKNOWN) FailAsUnreadable("a JPEG of unknown colours");
    Raster raster(jpeg_.image_width, jpeg_.image_height, jpeg_.num_components, kUInt8, limits);
    if (jpeg_.out_color_space == JCS_GRAYSCALE) raster.colours = Raster::Colours::kGrey;
    // Photoshop stores the inks inverted, and so every reader expects that.
    if (jpeg_.out_color_space == JCS_CMYK) raster.colours = Raster::Colours::kInvertedCmyk;
    raster.orientation = Orientation();
    jump_.Guard([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        auto* row = reinterpret_cast<JSAMPROW>(raster.Pixel(0, jpeg_.output_scanline));
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    return raster;
  }

 private:
  static JpegReader& Of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  static void OnError(j_common_ptr jpeg) {
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    Of(jpeg).jump_.Jump(cause);
  }

  // After most warnings, libjpeg makes pixels up. These few are about harmless habits of cameras.
  static void OnMessage(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM;
    if (level < 0 && !is_harmless) OnError(jpeg);
  }

  static void OnProgress(j_common_ptr jpeg) {
    if (Of(jpeg).jpeg_.input_scan_number > kMostScans) Of(jpeg).jump_.Jump("too many scans");
  }

  int Orientation() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifMark)) return ExifOrientation(data);
    }
    return 1;
  }

  JumpTarget jump_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
};

}  // namespace

Raster DecodeJpeg(std::string_view content, const Limits& limits) {
  return JpegReader().Read(content, limits);
}

}  // namespace sard::cli
