// Windows bitmaps. No small library that systems ship reads them.
#include <array>
#include <bit>
#include <cstdlib>

#include "cli/pictures/codecs.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

enum Compression { kPlain, kRuns8, kRuns4, kMasks, kAlphaMasks = 6 };

class BmpReader {
 public:
  explicit BmpReader(std::string_view content) : content_(content) {
    const int64_t header_size = Number(14, 4);
    const bool is_os2 = header_size == 12;
    width_ = is_os2 ? Number(18, 2) : static_cast<int32_t>(Number(18, 4));
    const int64_t height = is_os2 ? Number(20, 2) : int64_t{static_cast<int32_t>(Number(22, 4))};
    height_ = std::abs(height);
    is_top_down_ = height < 0;
    bits_ = static_cast<int>(Number(is_os2 ? 24 : 28, 2));
    compression_ = header_size < 40 ? uint32_t{kPlain} : Number(30, 4);
    pixels_ = Number(10, 4);
    palette_ = 14 + header_size;
    entry_size_ = is_os2 ? 3 : 4;
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    if (compression_ == kMasks || compression_ == kAlphaMasks) {
      const int count = header_size >= 56 || compression_ == kAlphaMasks ? 4 : 3;
      for (int i = 0; i < count; ++i) masks_[i] = Number(54 + 4 * i, 4);
    }
  }

  Raster Read(const Limits& limits) const {
    const bool has_runs =
        (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
    const bool has_rows =
        (compression_ == kPlain || compression_ == kMasks || compression_ == kAlphaMasks) &&
        (bits_ == 24 || (bits_ <= 32 && std::has_single_bit(static_cast<unsigned>(bits_))));
    if (!has_runs && !has_rows) {
      FailAsUnreadable(Format("a BMP of {} bits with compression {}", bits_, compression_));
    }
    Raster raster(width_, height_, 4, kUInt8, limits);
    if (bits_ > 8 && masks_[3] != 0) raster.alpha = Raster::Alpha::kStraight;
    const int64_t row_size = (width_ * bits_ + 31) / 32 * 4;
    for (int64_t y = 0; y < height_; ++y) {
      // What runs skip has the palette's first colour.
      for (int64_t x = 0; x < width_; ++x) {
        Paint(raster, x, y, has_runs ? 0 : Code(pixels_ + y * row_size, x));
      }
    }
    if (has_runs) PaintRuns(raster);
    return raster;
  }

 private:
  uint32_t Number(int64_t at, int size) const {
    if (at + size > std::ssize(content_)) FailAsDamaged("it ends early");
    uint32_t value = 0;
    while (size-- > 0) value = value << 8 | static_cast<uint8_t>(content_[at + size]);
    return value;
  }

  // Of the pixels that start at `start`. Those that share a byte fill it from the top.
  uint32_t Code(int64_t start, int64_t index) const {
    const int64_t bit = index * bits_;
    if (bits_ >= 8) return Number(start + bit / 8, bits_ / 8);
    return Number(start + bit / 8, 1) >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  void Paint(Raster& raster, int64_t x, int64_t y, uint32_t code) const {
    if (x >= width_) return;  // Runs may cover a row's padding.
    std::byte* const pixel = raster.Pixel(x, is_top_down_ ? y : height_ - 1 - y);
    if (bits_ <= 8) {
      const int64_t entry = palette_ + code * entry_size_;
      if (entry + entry_size_ > pixels_) FailAsDamaged("a colour is not in its palette");
      for (int i = 0; i < 3; ++i) pixel[i] = static_cast<std::byte>(Number(entry + 2 - i, 1));
      return;
    }
    for (int i = 0; i < 4; ++i) {
      const uint64_t mask = masks_[i];
      if (mask != 0) pixel[i] = static_cast<std::byte>(((code & mask) * 255 + mask / 2) / mask);
    }
  }

  // Pairs of a count and a colour. After a count of 0 comes an order, or a number of plain pixels.
  void PaintRuns(Raster& raster) const {
    enum Order { kEndRow, kEndPicture, kMove };
    int64_t at = pixels_, x = 0, y = 0;
    while (y < height_) {
      const int64_t count = Number(at, 1), order = Number(at + 1, 1);
      at += 2;
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) Paint(raster, x++, y, Code(at - 1, i % (8 / bits_)));
      } else if (order == kEndRow) {
        x = 0;
        ++y;
      } else if (order == kEndPicture) {
        return;
      } else if (order == kMove) {
        x += Number(at++, 1);
        y += Number(at++, 1);
      } else {
        for (int64_t i = 0; i < order; ++i) Paint(raster, x++, y, Code(at, i));
        at += (order * bits_ + 15) / 16 * 2;
      }
    }
  }

  std::string_view content_;
  int64_t width_, height_;
  bool is_top_down_;
  int bits_;
  uint32_t compression_;
  int64_t pixels_, palette_;  // Where they start.
  int64_t entry_size_;
  std::array<uint32_t, 4> masks_ = {0xff0000, 0xff00, 0xff, 0};
};

}  // namespace

Raster DecodeBmp(std::string_view content, const Limits& limits) {
  return BmpReader(content).Read(limits);
}

}  // namespace sard::cli
