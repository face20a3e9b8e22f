// The decoder of each format, and what they share.
#pragma once

#include <csetjmp>
#include <string_view>

#include "cli/pictures/raster.h"

namespace sard::cli {

Raster DecodeBmp(std::string_view content, const Limits& limits);
Raster DecodeJpeg(std::string_view content, const Limits& limits);
Raster DecodePng(std::string_view content, const Limits& limits);
Raster DecodeTiff(std::string_view content, const Limits& limits);
Raster DecodeWebp(std::string_view content, const Limits& limits);

inline constexpr std::string_view kExifMark("Exif\0\0", 6);
// 1, for upright, if the block has no orientation or is damaged. It may start with kExifMark.
int ExifOrientation(std::string_view exif);

[[noreturn]] void FailAsDamaged(std::string_view cause);
// `what` is such as "a GIF".
[[noreturn]] void FailAsUnreadable(std::string_view what);

// libpng and libjpeg leave by longjmp, which runs no destructors. So `calls` must own nothing.
struct JumpTarget {
  template <class Calls>
  void Guard(Calls calls) {
    if (setjmp(place) != 0) FailAsDamaged(cause);
    calls();
  }
  [[noreturn]] void Jump(std::string_view why) {
    cause[why.copy(cause, sizeof(cause) - 1)] = 0;
    std::longjmp(place, 1);
  }

  std::jmp_buf place;
  char cause[256];
};

}  // namespace sard::cli
