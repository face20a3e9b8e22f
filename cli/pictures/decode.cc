#include "cli/pictures/decode.h"

#include <algorithm>

#include "cli/pictures/codecs.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

using std::literals::operator""sv;

struct Signature {
  std::string_view start;  // A '?' stands for any byte.
  Raster (*decode)(std::string_view content, const Limits& limits);
  std::string_view unreadable = {};
};

// "BM" alone could start a tensor's protobuf, so the small size of the second header counts too.
constexpr Signature kSignatures[] = {
    {"\x89PNG", DecodePng},
    {"\xff\xd8\xff", DecodeJpeg},
    {"BM?????????????\0\0\0"sv, DecodeBmp},
    {"RIFF????WEBP", DecodeWebp},
    {"II*\0"sv, DecodeTiff},
    {"MM\0*"sv, DecodeTiff},
    {"II+\0"sv, DecodeTiff},
    {"MM\0+"sv, DecodeTiff},
    {"GIF8?a", nullptr, "a GIF"},
    {"\0\0\0?ftyp"sv, nullptr, "HEIC, AVIF or a video"},
    {"\0\0\0\x0cJXL "sv, nullptr, "JPEG XL"},
    {"\xff\x0a", nullptr, "JPEG XL"},
    {"\0\0\0\x0cjP  "sv, nullptr, "JPEG 2000"},
    {"P5\n", nullptr, "a PGM"},
    {"P6\n", nullptr, "a PPM"},
};

const Signature* FindSignature(std::string_view content) {
  for (const Signature& signature : kSignatures) {
    if (std::ranges::equal(signature.start, content.substr(0, signature.start.size()),
                           [](char wanted, char c) { return wanted == '?' || wanted == c; })) {
      return &signature;
    }
  }
  return nullptr;
}

}  // namespace

bool IsPicture(std::string_view content) { return FindSignature(content) != nullptr; }

std::vector<std::string> PictureEndings() {
  return {".png", ".jpg",  ".jpeg", ".jfif", ".bmp", ".webp", ".tif", ".tiff",
          ".gif", ".heic", ".heif", ".avif", ".jxl", ".jp2",  ".pgm", ".ppm"};
}

Raster DecodePicture(std::string_view content, const Limits& limits) {
  const Signature* signature = FindSignature(content);
  if (!signature) FailAsUnreadable(content.empty() ? "empty" : "of an unknown format");
  if (!signature->decode) FailAsUnreadable(signature->unreadable);
  return signature->decode(content, limits);
}

void FailAsDamaged(std::string_view cause) {
  throw FormatError(
      Format("the image is truncated or damaged ({}). Save or copy it again.", cause));
}

void FailAsUnreadable(std::string_view what) {
  throw FormatError(Format(
      "the image is {}, so sard cannot read it. Save it as a plain PNG, JPEG, BMP, WebP or TIFF.",
      what));
}

}  // namespace sard::cli
