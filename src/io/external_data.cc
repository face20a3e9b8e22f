#include "io/external_data.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/format.h"
#include "base/os/files.h"
#include "io/file_kind.h"

namespace sard::io {
namespace {

constexpr std::string_view kStampMagic = "sarddata";

using TensorVisitor = FunctionRef<void(const StoredTensor&)>;

void Visit(const Graph& graph, TensorVisitor visit);

void Visit(const std::vector<SparseTensor>& tensors, TensorVisitor visit) {
  for (const SparseTensor& tensor : tensors) {
    visit(tensor.values);
    visit(tensor.indices);
  }
}

void Visit(const std::vector<Attribute>& attributes, TensorVisitor visit) {
  for (const Attribute& attribute : attributes) {
    for (const StoredTensor& tensor : attribute.tensors) visit(tensor);
    Visit(attribute.sparse_tensors, visit);
    for (const Graph& graph : attribute.graphs) Visit(graph, visit);
  }
}

void Visit(const Graph& graph, TensorVisitor visit) {
  for (const StoredTensor& tensor : graph.initializers) visit(tensor);
  Visit(graph.sparse_initializers, visit);
  for (const Node& node : graph.nodes) Visit(node.attributes, visit);
}

bool ClimbsOut(std::string_view location) {
  int64_t depth = 0;
  for (size_t start = 0; start < location.size() && depth >= 0;) {
    const std::string_view part =
        location.substr(start, location.find_first_of("/\\", start) - start);
    if (!part.empty() && part != ".") depth += part == ".." ? -1 : 1;
    start += part.size() + 1;
  }
  return depth < 0;
}

std::optional<uint64_t> FindCount(const StoredTensor& tensor, std::string_view key) {
  const std::optional<std::string_view> text = FindExternalKey(tensor, key);
  if (!text) return std::nullopt;
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text->begin(), text->end(), count);
  if (error != std::errc() || end != text->end()) {
    Fail<FileError>("the {} of its external data is {}. Use a number of bytes.", key,
                    Quoted(*text));
  }
  return count;
}

int64_t StampOf(const Bytes& file) {
  int64_t stamp = 0;
  const size_t size = kStampMagic.size() + sizeof stamp;
  if (file.size() < size) return 0;
  const Bytes end = file.Slice(file.size() - size, size);
  if (!end.view().starts_with(kStampMagic)) return 0;
  std::memcpy(&stamp, end.data() + kStampMagic.size(), sizeof stamp);
  return stamp;
}

}  // namespace

std::string DataFileEnd(int64_t stamp) {
  return std::string(kStampMagic).append(reinterpret_cast<const char*>(&stamp), sizeof stamp);
}

void ForEachTensor(const Model& model, TensorVisitor visit) {
  Visit(model.graph, visit);
  for (const Function& function : model.functions) {
    Visit(function.attribute_defaults, visit);
    for (const Node& node : function.nodes) Visit(node.attributes, visit);
  }
  for (const TrainingInfo& info : model.training_info) {
    if (info.initialization) Visit(*info.initialization, visit);
    if (info.algorithm) Visit(*info.algorithm, visit);
  }
}

std::optional<std::string_view> FindExternalKey(const StoredTensor& tensor, std::string_view key) {
  std::optional<std::string_view> found;
  for (const auto& [name, value] : tensor.external_data) {
    if (name == key) found = value;
  }
  return found;
}

ExternalFiles ExternalFiles::Beside(const std::string& model_path, bool copy) {
  const std::string folder = os::FolderOf(model_path);
  ExternalFiles files = In(folder.empty() ? "./" : folder, copy);
  // The Hugging Face cache links both the model and its data into one folder of blobs.
  const std::string real = os::RealPath(model_path);
  if (!real.empty()) files.allowed_folders_.push_back(os::FolderOf(real));
  return files;
}

ExternalFiles ExternalFiles::In(const std::string& folder, bool copy) {
  const auto with_slash = [](const std::string& path) {
    return path.ends_with('/') ? path : path + '/';
  };
  ExternalFiles files;
  files.copy_ = copy;
  if (folder.empty()) return files;
  files.folder_ = with_slash(folder);
  const std::string real = os::RealPath(folder);
  if (!real.empty()) files.allowed_folders_.push_back(with_slash(real));
  return files;
}

ExternalFiles::File& ExternalFiles::Open(std::string_view location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    Fail<FileError>("its external data has the location {}. Name a file beside the model.",
                    Quoted(location));
  }
  if (location.starts_with('/') || ClimbsOut(location)) {
    Fail<FileError>(
        "its external data location {} is {}. Use a relative path inside the model's folder.",
        Quoted(location), location.starts_with('/') ? "absolute" : "outside the model's folder");
  }
  if (folder_.empty()) {
    Fail<FileError>(
        "its data is in the external file {}, but the model came from memory. Load it from its "
        "path, or name the folder of its external data.",
        Quoted(location));
  }
  const std::string path = folder_ + std::string(location);
  const std::string real = os::RealPath(path);
  if (real.empty()) {
    const std::error_code cause = os::LastError();
    Fail<FileError>(
        "cannot read its external data file {}: {}. Copy that file along with the model.",
        Quoted(path), cause.message());
  }
  if (std::none_of(allowed_folders_.begin(), allowed_folders_.end(),
                   [&](const std::string& folder) { return real.starts_with(folder); })) {
    Fail<FileError>(
        "its external data file {} links to {}, outside the model's folder. Copy the file there "
        "instead.",
        Quoted(path), Quoted(real));
  }
  const Bytes file = Bytes::OpenFile(real);
  if (file.size() < 1024 && HeadOf(file).starts_with("version https://git-lfs")) {
    Fail<FileError>(
        "its external data file {} is a Git LFS pointer. Run `git lfs pull` to get the real file.",
        Quoted(path));
  }
  return files_.emplace(location, File{file, StampOf(file)}).first->second;
}

Bytes ExternalFiles::Find(const StoredTensor& tensor, int64_t stamp) {
  const std::string_view location = FindExternalKey(tensor, "location").value_or("");
  auto& [file, file_stamp, parts] = Open(location);
  if (stamp != 0 && file_stamp != 0 && stamp != file_stamp) {
    Fail<FileError>(
        "its external data file {} was saved with another model, or another version of this one. "
        "Put back the data file that was saved with it.",
        Quoted(folder_ + std::string(location)));
  }
  const uint64_t offset = FindCount(tensor, "offset").value_or(0);
  std::optional<uint64_t> length = FindCount(tensor, "length");
  if (!length) {
    // Other tensors may follow in the file, so take what the dims ask for.
    const auto count = static_cast<uint64_t>(Shape(tensor.dims).NumElements());
    const int bits = BitWidth(tensor.type);
    length = count > UINT64_MAX / 256 ? UINT64_MAX : (count * bits + 7) / 8;
  }
  if (offset > file.size() || *length > file.size() - offset) {
    Fail<FileError>(
        "it needs {} bytes at offset {} of the external data file {}, which has only {} bytes. "
        "That file is truncated or belongs to another model: copy it again.",
        *length, offset, Quoted(location), file.size());
  }
  Bytes& part = parts[{offset, *length}];
  if (part.empty()) part = file.Slice(offset, *length);
  return copy_ ? part.Loaded() : part;
}

void ExternalFiles::Attach(StoredTensor& tensor, int64_t stamp) {
  if (!tensor.data_fault.empty()) return;
  try {
    tensor.data = Find(tensor, stamp);
  } catch (const CancelledError&) {
    throw;
  } catch (const Error& error) {
    tensor.data_fault = error.what();
  }
}

}  // namespace sard::io
