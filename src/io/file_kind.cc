#include "io/file_kind.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace sard::io {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeadSize = 512;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kUtf16 =
    "text in UTF-16. Save it as UTF-8, or copy the original without redirecting it through a shell";
constexpr std::string_view kPickle =
    "a Python pickle, such as a PyTorch or scikit-learn checkpoint. Export the model to ONNX first";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the real file"},
    {0, "\x1f\x8b", "compressed with gzip. Unpack it first"},
    {0, "BZh", "compressed with bzip2. Unpack it first"},
    {0,
     "\xfd"
     "7zXZ",
     "compressed with xz. Unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with Zstandard. Unpack it first"},
    {0, "7z\xbc\xaf", "a compressed 7-Zip archive. Unpack it first"},
    {257, "ustar", "a tar archive. Unpack it first"},
    {0, "GGUF", "a GGUF file, for llama.cpp. Get an ONNX export of the model"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model. Convert it with tf2onnx"},
    {4, "TFL3", "a TensorFlow Lite (TFLite) model. Convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own ORT format. Use the .onnx file that it was made from"},
    {0, "\x93NUMPY", "a NumPy array. Give it as an input to a model"},
    {0, "\x89PNG", "a PNG image. Give it as an input to a model"},
    {0, "\xff\xd8\xff", "a JPEG image. Give it as an input to a model"},
    {0, "\xff\xfe", kUtf16},
    {0, "\xfe\xff", kUtf16},
    {4, "\0\0\0\0{"sv,
     "a safetensors file, which has weights but no graph. Export the model to ONNX first"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "\0\0\0\0\0\0\0\0"sv,
     "filled with zeros at its start, as after an incomplete download. Fetch it again"},
};

std::string_view DescribeText(std::string_view head) {
  std::string text(
      head.substr(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size())));
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (text.empty() && head.size() < kHeadSize)
    return "empty but for white space. Fetch or export it again";
  for (const std::string_view tag : {"<!doctype", "<html", "<head", "<body", "<!--"}) {
    if (text.starts_with(tag))
      return "an HTML page. Download the raw file, not the page that shows it, and check that no "
             "login is needed";
  }
  if (text.starts_with("<?xml"))
    return "an XML document, such as a server's error or an OpenVINO model. Get the .onnx file";
  if (text.starts_with('{')) return "a JSON document. Get the .onnx file";
  if (text.starts_with("ir_version"))
    return "in protobuf's text format. Convert it to a binary .onnx file with the onnx package";
  return {};
}

}  // namespace

std::string HeadOf(const Bytes& content) {
  return std::string(content.Slice(0, std::min(content.size(), kHeadSize)).view());
}

bool LooksLikeText(std::string_view content) {
  const std::string_view head = content.substr(0, kHeadSize);
  // No field starts with this byte, so a string in the header may hold anything.
  if (head.starts_with('<')) return true;
  return std::all_of(head.begin(), head.end(), [](unsigned char c) {
    return c >= ' ' || c == '\n' || c == '\r' || c == '\t';
  });
}

std::string_view DescribeForeignContent(std::string_view content) {
  const std::string_view head = content.substr(0, kHeadSize);
  if (head.empty()) return "empty. Fetch or export it again";
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) {
    return head.find(".pkl") != std::string_view::npos
               ? "a PyTorch checkpoint (a zip archive). Export the model with torch.onnx.export "
                 "first"
               : "a zip archive. Unpack it first";
  }
  for (const auto& [offset, magic, description] : kSignatures) {
    if (head.size() > offset && head.substr(offset).starts_with(magic)) return description;
  }
  return LooksLikeText(head) ? DescribeText(head) : std::string_view();
}

}  // namespace sard::io
