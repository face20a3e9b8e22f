#include "base/format.h"
#include "base/os/files.h"
#include "io/external_data.h"
#include "io/file_kind.h"
#include "io/text_parser.h"
#include "io/wire_reader.h"
#include "ir/newest_versions.h"
#include "sard/io.h"

namespace sard {
namespace {

Model Read(const Bytes& bytes, const Limits& limits, io::ExternalFiles files) {
  const std::string head = io::HeadOf(bytes);
  const bool text = io::LooksLikeText(head);
  try {
    if (text) return io::ParseModelText(bytes.Loaded().view(), limits, files);
    Model model;
    io::Window window(bytes);
    io::WireReader(limits, files).Read(window, model);
    return model;
  } catch (const FormatError& error) {
    const std::string_view foreign = io::DescribeForeignContent(head);
    if (!foreign.empty()) Fail<FormatError>("this is not an ONNX model: it is {}.", foreign);
    if (text)
      Fail<FormatError>("{} (The file is text, so it was read as ONNX's text syntax.)",
                        error.what());
    Fail<FormatError>("this is not a valid ONNX model: {} Fetch or export it again.", error.what());
  }
}

Model Load(const Bytes& bytes, const LoadOptions& options, io::ExternalFiles files) {
  Model model = Read(bytes, options.limits, std::move(files));
  if (options.assume_newest_opset) ir::AssumeNewestVersions(model);
  return model;
}

Model LoadFile(const std::string& path, const LoadOptions& options) {
  const Bytes bytes = Bytes::OpenFile(path);
  const std::string& folder = options.external_data_folder;
  try {
    return Load(bytes, options,
                folder.empty() ? io::ExternalFiles::Beside(path, options.copy)
                               : io::ExternalFiles::In(folder, options.copy));
  } catch (Error& error) {
    error.AddPlace(Quoted(path));
    throw;
  }
}

}  // namespace

std::string NewerOpsetWarning(const Model& model) { return ir::DescribeIfNewer(model); }

Model LoadModel(const std::string& path, const LoadOptions& options) {
  // A save replaces a model before it touches the model's data files. So if the model is still
  // there after they have been opened, they are its own.
  constexpr int kMostAttempts = 100;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const std::optional<os::FileStatus> before = os::StatusOf(path);
    Model model = LoadFile(path, options);
    if (os::StatusOf(path) == before) return model;
  }
  Fail<FileError>("{} kept changing while it was read. Wait until it is written.", Quoted(path));
}

Model LoadModel(const Bytes& bytes, const LoadOptions& options) {
  return Load(bytes, options, io::ExternalFiles::In(options.external_data_folder, options.copy));
}

}  // namespace sard
