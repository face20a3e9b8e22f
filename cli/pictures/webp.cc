#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "cli/pictures/codecs.h"

namespace sard::cli {

Raster DecodeWebp(std::string_view content, const Limits& limits) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(content.data()), content.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  WebPIterator frame;
  if (!file || !WebPDemuxGetFrame(file.get(), 1, &frame)) FailAsDamaged("its chunks do not fit");
  const int64_t width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH);
  Raster raster(width, WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT), 4, kUInt8, limits);
  raster.alpha = Raster::Alpha::kStraight;
  // The first frame of an animation may cover only a part of the canvas. The demuxer has checked
  // that it lies inside.
  std::byte* const corner = raster.Pixel(frame.x_offset, frame.y_offset);
  const size_t room = raster.samples.bytes() + raster.samples.byte_size() - corner;
  if (!WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size,
                          reinterpret_cast<uint8_t*>(corner), room, static_cast<int>(4 * width))) {
    FailAsDamaged("its pixels cannot be decoded");
  }
  if (WebPChunkIterator exif; WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif)) {
    raster.orientation =
        ExifOrientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  return raster;
}

}  // namespace sard::cli
