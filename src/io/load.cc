#include "base/format.h"
#include "io/external_data.h"
#include "io/file_kind.h"
#include "io/wire_reader.h"
#include "sard/io.h"

namespace sard {
namespace {

Model Load(const Bytes& bytes, const Limits& limits, FunctionRef<io::ExternalFiles()> files) {
  Model model;
  try {
    io::WireReader reader(bytes, limits);
    reader.Read(bytes.view(), model);
    if (reader.saw_external_data()) files().Attach(model);
  } catch (const FormatError& error) {
    const std::string_view foreign = io::DescribeForeignContent(bytes.view());
    if (!foreign.empty()) Fail<FormatError>("this is not an ONNX model: it is {}.", foreign);
    Fail<FormatError>("this is not a valid ONNX model: {} Fetch or export it again.", error.what());
  }
  return model;
}

}  // namespace

Model LoadModel(const std::string& path, const LoadOptions& options) {
  const Bytes bytes = Bytes::MapFile(path);
  const std::string& folder = options.external_data_folder;
  try {
    return Load(bytes, options.limits, [&] {
      return folder.empty() ? io::ExternalFiles::Beside(path) : io::ExternalFiles::In(folder);
    });
  } catch (Error& error) {
    error.AddPlace(Quoted(path));
    throw;
  }
}

Model LoadModel(const Bytes& bytes, const LoadOptions& options) {
  return Load(bytes, options.limits,
              [&] { return io::ExternalFiles::In(options.external_data_folder); });
}

}  // namespace sard
