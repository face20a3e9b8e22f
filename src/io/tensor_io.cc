#include "sard/tensor_io.h"

#include "base/arithmetic.h"
#include "io/external_data.h"
#include "io/file_kind.h"
#include "io/input_limits.h"
#include "io/npy.h"
#include "io/wire_reader.h"
#include "io/zip.h"

namespace sard {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

std::vector<NamedTensor> ReadNpz(std::string_view archive, const Limits& limits) {
  std::vector<NamedTensor> tensors;
  StringSet names;
  io::ForEachZipMember(archive, limits, [&](std::string_view name, std::string_view content) {
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) return;
    if (name.ends_with(kNpySuffix)) name.remove_suffix(kNpySuffix.size());
    try {
      if (!names.emplace(name).second) Fail<FormatError>("there are two of this name. Keep one.");
      tensors.push_back({std::string(name), io::ReadNpy(content, limits)});
    } catch (Error& error) {
      error.AddPlace("member " + Quoted(name));
      throw;
    }
  });
  return tensors;
}

NamedTensor ReadTensorProto(const Bytes& bytes, const std::string& path, const Limits& limits) {
  StoredTensor stored;
  try {
    io::ExternalFiles files = io::ExternalFiles::Beside(path);
    io::Window window(bytes);
    io::WireReader(limits, files).Read(window, stored);
    if (stored.type == kUndefined) Fail<FormatError>("it has no element type.");
  } catch (const FormatError& error) {
    const std::string_view foreign = io::DescribeForeignContent(io::HeadOf(bytes));
    Fail<FormatError>(
        "this is not a .npy, .npz or TensorProto file: {} Save the tensor with numpy.save.",
        foreign.empty() ? error.what()
                        : Format("it is {}.", foreign.substr(0, foreign.find(". "))));
  }
  stored.Validate();
  io::CheckMemory(
      CheckedMul(Shape(stored.dims).NumElements(), static_cast<int64_t>(ElementSize(stored.type))),
      limits);
  return {stored.name, stored.ToTensor().Clone()};
}

}  // namespace

std::vector<NamedTensor> LoadTensors(const std::string& path, const Limits& limits) {
  const Bytes bytes = Bytes::OpenFile(path);
  const std::string head = io::HeadOf(bytes);
  try {
    if (head.starts_with(io::kNpyMagic)) return {{"", io::ReadNpy(bytes.view(), limits)}};
    if (head.starts_with("PK")) return ReadNpz(bytes.view(), limits);
    return {ReadTensorProto(bytes, path, limits)};
  } catch (Error& error) {
    error.AddPlace(Quoted(path));
    throw;
  }
}

void SaveNpy(const Tensor& tensor, const std::string& path) {
  io::OutputFile file(path);
  io::WriteNpy(tensor, [&](std::string_view bytes) { file.Write(bytes); });
  file.Commit();
}

void SaveNpz(const std::vector<NamedTensor>& tensors, const std::string& path) {
  io::ZipWriter archive(path);
  StringSet names;
  for (const NamedTensor& named : tensors) {
    if (!names.insert(named.name).second) {
      Fail<InputError>("cannot write {}: two tensors are named {}. Rename one.", Quoted(path),
                       Quoted(named.name));
    }
    archive.Add(named.name + std::string(kNpySuffix),
                [&](io::Sink sink) { io::WriteNpy(named.tensor, sink); });
  }
  archive.Commit();
}

}  // namespace sard
