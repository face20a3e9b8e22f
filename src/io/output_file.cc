#include "io/output_file.h"

#include "base/format.h"
#include "io/data_users.h"
#include "io/file_kind.h"
#include "io/npy.h"

namespace sard::io {
namespace {

// Results are replaced by the thousand, and should not each cost a search of their folder.
bool IsEarlierResult(const std::string& path) {
  if (!path.ends_with(".npy") && !path.ends_with(".npz")) return false;
  try {
    const std::string head = HeadOf(Bytes::OpenFile(path));
    return head.starts_with(kNpyMagic) || head.starts_with("PK");
  } catch (const FileError&) {
    return false;
  }
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : AtomicFile(path) {
  const std::optional<os::FileStatus> old = os::StatusOf(path);
  if (!old || old->size == 0 || IsEarlierResult(path) || DataFilesOf(path)) return;
  // Data lies in its model's folder, or below. Further up, only likely names are opened.
  const std::string place = PlaceOf(path);
  std::string_view name_part;
  for (std::string folder = os::FolderOf(place); !folder.empty(); name_part = ".onnx") {
    const StringMap<std::string> users = DataUsersIn(folder, path, name_part);
    if (const auto user = users.find(place); user != users.end()) {
      FailToReplaceData(path, Quoted(user->second));
    }
    folder = os::FolderOf(folder.substr(0, folder.size() - 1));
  }
}

void FailToReplaceData(const std::string& path, const std::string& user) {
  Fail<FileError>("cannot write {}: it holds the weights of {}. Choose another name.", Quoted(path),
                  user);
}

}  // namespace sard::io
