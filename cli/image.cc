#include "cli/image.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "cli/common_options.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

constexpr int kLongestSide = 1 << 16;

// Rows of pixels, each of `channels` numbers from 0 to 255.
struct Image {
  Image(int64_t width, int64_t height, int channels, const Limits& limits)
      : width(static_cast<int>(width)), height(static_cast<int>(height)), channels(channels) {
    // The decoder and the resizer hold copies too, and count their bytes in an int.
    const double bytes =
        static_cast<double>(width) * static_cast<double>(height) * channels * sizeof(float);
    if (std::max(width, height) > kLongestSide || bytes > INT_MAX ||
        3 * bytes > static_cast<double>(limits.max_memory)) {
      throw LimitError(Format(
          "an image of {} x {} pixels needs too much memory. Use a smaller one.", width, height));
    }
    values.resize(width * height * channels);
  }

  float* Pixel(int64_t x, int64_t y) { return &values[(y * width + x) * channels]; }

  int width;
  int height;
  int channels;
  std::vector<float> values;
};

// Cameras store the picture as the sensor saw it, and an EXIF number from 1 to 8 to set it upright.
int ExifOrientation(std::string_view content) {
  constexpr std::string_view kMarker("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x112;
  const size_t start = content.substr(0, 1 << 16).find(kMarker);
  if (!content.starts_with("\xff\xd8") || start == std::string_view::npos) return 1;
  const std::string_view tiff = content.substr(start + kMarker.size());
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= tiff.size(); ++i) {
      value =
          value << 8 | static_cast<unsigned char>(tiff[at + (tiff[0] == 'M' ? i : size - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return static_cast<int>(number(entry + 8, 2));
  }
  return 1;
}

[[noreturn]] void FailToDecode() {
  const char* reason = stbi_failure_reason();
  throw FormatError(Format("the image is truncated or damaged ({}). Save or copy it again.",
                           reason ? reason : "no detail"));
}

// As a viewer shows it: upright, and with white behind what is transparent.
Image Decode(std::string_view content, int channels, const Limits& limits) {
  const auto* bytes = reinterpret_cast<const stbi_uc*>(content.data());
  const int size = static_cast<int>(std::min<size_t>(content.size(), INT_MAX));
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  if (!stbi_info_from_memory(bytes, size, &width, &height, &stored_channels)) FailToDecode();
  const int orientation = ExifOrientation(content);
  const bool turned = orientation >= 5 && orientation <= 8;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image(turned ? height : width, turned ? width : height, channels, limits);

  const std::unique_ptr<stbi_uc, void (*)(void*)> rgba(
      stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, 4), stbi_image_free);
  if (!rgba) FailToDecode();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const stbi_uc* source = rgba.get() + 4 * ((from_bottom ? height - 1 - y : y) * width +
                                                (from_right ? width - 1 - x : x));
      const auto shown = [&](int channel) {
        return 255 + (source[channel] - 255) * source[3] / 255.0;
      };
      float* target = turned ? image.Pixel(y, x) : image.Pixel(x, y);
      for (int channel = 0; channel < channels; ++channel) {
        // Grey is the luma of ITU-R 601.
        target[channel] = static_cast<float>(channels == 1 ? 0.299 * shown(0) + 0.587 * shown(1) +
                                                                 0.114 * shown(2)
                                                           : shown(channel));
      }
    }
  }
  return image;
}

Image Resized(Image image, int64_t width, int64_t height, const Limits& limits) {
  if (width == image.width && height == image.height) return image;
  Image resized(width, height, image.channels, limits);
  if (!stbir_resize_float_generic(image.values.data(), image.width, image.height, 0,
                                  resized.values.data(), resized.width, resized.height, 0,
                                  image.channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                  STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr)) {
    throw std::bad_alloc();
  }
  return resized;
}

// A size of 0 is left open by the model.
struct Layout {
  bool channels_last = false;
  int channels = 3;
  int64_t height = 0;
  int64_t width = 0;
};

Layout FindLayout(const ValueInfo& input, const std::map<std::string, int64_t>& named_sizes) {
  const ValueType& type = input.type;
  std::vector<int64_t> sizes;
  for (const Dim& dim : type.dims()) {
    const auto named = named_sizes.find(ToString(dim));
    sizes.push_back(named != named_sizes.end() ? named->second
                    : dim.is_number()          ? std::max<int64_t>(dim.number(), 0)
                                               : 0);
  }
  if (sizes.size() == 4 && sizes[0] <= 1) sizes.erase(sizes.begin());
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
  if (sizes.size() == 3 && (IsFloat(type.element_type()) || IsInteger(type.element_type()))) {
    if (is_channels(sizes[0])) return {false, static_cast<int>(sizes[0]), sizes[1], sizes[2]};
    if (is_channels(sizes[2])) return {true, static_cast<int>(sizes[2]), sizes[0], sizes[1]};
    // With three axes, an open first one is the batch of a grey image.
    if (sizes[0] == 0) return {false, type.rank() == 4 ? 3 : 1, sizes[1], sizes[2]};
  }
  throw InputError(
      Format("input {} is {}, which is not the shape of one image: [1, C, H, W] or [1, H, W, C], "
             "with 1 or 3 channels. Give it a .npy file.",
             Quoted(input.name), ToString(type)));
}

Image ResizedAsAsked(Image image, const Layout& layout, const Arguments& arguments) {
  int64_t width = layout.width > 0 ? layout.width : image.width;
  int64_t height = layout.height > 0 ? layout.height : image.height;
  if (arguments.Has("--resize")) {
    std::string text = arguments.Text("--resize");
    std::replace(text.begin(), text.end(), 'X', 'x');
    const size_t cross = text.find('x');
    width = ParseInt("--resize", text.substr(0, cross), 1, kLongestSide);
    if (cross != std::string::npos) {
      height = ParseInt("--resize", text.substr(cross + 1), 1, kLongestSide);
    } else {
      const int shorter = std::min(image.width, image.height);
      height = width * image.height / shorter;
      width = width * image.width / shorter;
    }
  }
  if (width < layout.width || height < layout.height) {
    throw InputError(
        Format("--resize makes the image {} x {}, but the model takes {} x {}. Use a larger size, "
               "or leave the option out.",
               width, height, layout.width, layout.height));
  }
  return Resized(std::move(image), width, height, ReadLimits(arguments));
}

std::vector<double> ReadPerChannel(const Arguments& arguments, std::string_view option,
                                   double otherwise, int channels) {
  std::vector<double> numbers;
  for (const std::string& text : arguments.List(option))
    numbers.push_back(ParseNumber(option, text));
  if (numbers.size() <= 1)
    numbers.resize(channels, numbers.empty() ? otherwise : double{numbers[0]});
  if (numbers.size() != channels) {
    throw InputError(
        Format("{} has {} numbers, but the model's image has {} channel(s). Give one number, or "
               "one for each channel.",
               option, numbers.size(), channels));
  }
  return numbers;
}

}  // namespace

Options ImageFlags() {
  return {{"--resize", "N|WxH",
           "Resizes an image's shorter side, or both, then crops its centre to fit"},
          {"--pixel-max", "X", "The value of white (1 for floats, 255 for integers)"},
          {"--mean", "R,G,B", "Is subtracted from each pixel"},
          {"--std,--deviation", "R,G,B", "Then divides each pixel"},
          {"--bgr", "", "Puts blue first; --mean and --deviation follow that order"}};
}

bool IsImage(std::string_view content) {
  return content.starts_with("\x89PNG") || content.starts_with("\xff\xd8\xff");
}

Tensor ReadImage(std::string_view content, const ValueInfo& input, const Arguments& arguments) {
  const Layout layout = FindLayout(input, ReadDims(arguments));
  const ElementType type = input.type.element_type();
  const int channels = layout.channels;
  const double white = arguments.Number("--pixel-max", IsFloat(type) ? 1 : 255);
  const std::vector<double> mean = ReadPerChannel(arguments, "--mean", 0, channels);
  const std::vector<double> deviation = ReadPerChannel(arguments, "--deviation", 1, channels);
  if (std::count(deviation.begin(), deviation.end(), 0) > 0)
    throw UsageError("--deviation divides, so it cannot be 0.");

  Image image = ResizedAsAsked(Decode(content, channels, ReadLimits(arguments)), layout, arguments);
  const int64_t width = layout.width > 0 ? layout.width : image.width;
  const int64_t height = layout.height > 0 ? layout.height : image.height;
  Shape shape = input.type.rank() == 4 ? Shape{1} : Shape{};
  for (const int64_t size :
       layout.channels_last ? Shape{height, width, channels} : Shape{channels, height, width})
    shape.push_back(size);

  Tensor tensor(kFloat32, shape);
  const bool reversed = arguments.Has("--bgr");
  const bool rounded = IsInteger(type);
  for (int64_t at = 0; at < width * height; ++at) {
    const float* pixel = image.Pixel(at % width + (image.width - width) / 2,
                                     at / width + (image.height - height) / 2);
    for (int channel = 0; channel < channels; ++channel) {
      const double value =
          (pixel[reversed ? channels - 1 - channel : channel] * white / 255 - mean[channel]) /
          deviation[channel];
      tensor.data<float>()[layout.channels_last ? at * channels + channel
                                                : channel * width * height + at] =
          static_cast<float>(rounded ? std::round(value) : value);
    }
  }
  Tensor converted = tensor.Cast(type);
  if (rounded && converted.ToVector<float>() != tensor.ToVector<float>()) {
    throw InputError(
        Format("its pixels do not fit {}, the type of input {}. Shift them with --mean, or scale "
               "them with --pixel-max.",
               ToString(type), Quoted(input.name)));
  }
  return converted;
}

}  // namespace sard::cli
