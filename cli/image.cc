#include "cli/image.h"

#include <algorithm>
#include <cmath>

#include "cli/common_options.h"
#include "cli/pictures/decode.h"
#include "cli/terminal.h"
#include "sard/error.h"
#include "sard/session.h"
#include "sard/text.h"

namespace sard::cli {
namespace {

// With these attributes, ONNX's Resize is Pillow's bilinear filter, at the edges too.
constexpr std::string_view kResizer = R"(
  <ir_version: 8, opset_import: ["": 18]>
  resizer (float[h, w] plane, int64[2] sizes) => (float[?, ?] resized) {
    resized = Resize<mode = "linear", antialias = 1, exclude_outside = 1>(plane, , , sizes)
  })";

Tensor Resized(const Tensor& plane, const Shape& shape, const Limits& limits) {
  if (plane.shape() == shape) return plane;
  Session session(Program(ParseText<Model>(kResizer), {.threads = 1, .limits = limits}));
  const Tensor sizes = Tensor::Of<int64_t>({2}, {shape[0], shape[1]});
  return session.Run({{"plane", plane}, {"sizes", sizes}})[0].tensor();
}

// As torchvision's CenterCrop does, this rounds a half to the even number.
int64_t CropStart(int64_t size, int64_t kept) {
  return std::lrint(static_cast<double>(size - kept) / 2);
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

// The height and width that a picture of the `given` ones has before it is cropped.
Shape ShapeAsAsked(const Shape& given, const Layout& layout, const Arguments& arguments) {
  int64_t width = layout.width > 0 ? layout.width : given[1];
  int64_t height = layout.height > 0 ? layout.height : given[0];
  if (arguments.Has("--resize")) {
    std::string text = arguments.Text("--resize");
    std::replace(text.begin(), text.end(), 'X', 'x');
    const size_t cross = text.find('x');
    width = ParseInt("--resize", text.substr(0, cross), 1, kLongestSide);
    if (cross != std::string::npos) {
      height = ParseInt("--resize", text.substr(cross + 1), 1, kLongestSide);
    } else {
      const int64_t shorter = std::min(given[0], given[1]);
      height = width * given[0] / shorter;
      width = width * given[1] / shorter;
    }
  }
  if (width < layout.width || height < layout.height) {
    throw InputError(
        Format("--resize makes the image {} x {}, but the model takes {} x {}. Use a larger size, "
               "or leave the option out.",
               width, height, layout.width, layout.height));
  }
  return {height, width};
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

Tensor ReadImage(std::string_view content, const ValueInfo& input, const Arguments& arguments) {
  const Layout layout = FindLayout(input, ReadDims(arguments));
  const ElementType type = input.type.element_type();
  const int channels = layout.channels;
  const std::vector<double> mean = ReadPerChannel(arguments, "--mean", 0, channels);
  const std::vector<double> deviation = ReadPerChannel(arguments, "--deviation", 1, channels);
  if (std::count(deviation.begin(), deviation.end(), 0) > 0)
    throw UsageError("--deviation divides, so it cannot be 0.");

  const Limits limits = ReadLimits(arguments);
  const Raster raster = DecodePicture(content, limits);
  const bool keeps_16_bits = type == kUInt16 && raster.samples.type() == kUInt16;
  const double white = arguments.Number("--pixel-max", IsFloat(type)   ? 1
                                                       : keeps_16_bits ? UINT16_MAX
                                                                       : UINT8_MAX);
  const Shape resized = ShapeAsAsked(raster.ShownShape(), layout, arguments);
  CheckPictureSize(resized[1], resized[0], limits);
  const int64_t width = layout.width > 0 ? layout.width : resized[1];
  const int64_t height = layout.height > 0 ? layout.height : resized[0];
  Shape shape = input.type.rank() == 4 ? Shape{1} : Shape{};
  for (const int64_t size :
       layout.channels_last ? Shape{height, width, channels} : Shape{channels, height, width})
    shape.push_back(size);

  Tensor tensor(kFloat32, shape);
  const bool reversed = arguments.Has("--bgr");
  const bool rounded = IsInteger(type);
  const double stored_white = raster.white();
  const int64_t corner = CropStart(resized[0], height) * resized[1] + CropStart(resized[1], width);
  float* const values = tensor.data<float>();
  for (int channel = 0; channel < channels; ++channel) {
    const int shown = channels == 1 ? Raster::kLuma : reversed ? 2 - channel : channel;
    const Tensor plane = Resized(raster.Shown(shown), resized, limits);
    const float* const crop = plane.data<float>() + corner;
    for (int64_t at = 0; at < width * height; ++at) {
      const double pixel = crop[at / width * resized[1] + at % width] * white / stored_white;
      const double value = (pixel - mean[channel]) / deviation[channel];
      values[layout.channels_last ? at * channels + channel : channel * width * height + at] =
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
