#include "io/data_users.h"

#include "base/atomic_file.h"
#include "base/os/files.h"
#include "io/external_data.h"
#include "io/file_kind.h"
#include "sard/cancel.h"
#include "sard/error.h"
#include "sard/io.h"

namespace sard::io {

std::string PlaceOf(const std::string& path) {
  // A file system may ignore case, so only the file itself can tell its name.
  if (std::string real = os::RealPath(path); !real.empty() && !os::IsLink(path)) return real;
  const std::string folder = os::RealPath(os::FolderOf(path) + ".");
  return folder + (folder.ends_with('/') ? "" : "/") + os::FileNameOf(path);
}

std::optional<StringSet> DataFilesOf(const std::string& path) {
  // Text has to be read whole. A text model that is larger has its weights inside.
  constexpr size_t kLargestText = 16 << 20;
  const std::optional<os::FileStatus> status = os::StatusOf(path);
  if (!status || !status->is_plain) return std::nullopt;
  StringSet locations, places;
  try {
    const Bytes content = Bytes::OpenFile(path);
    if (content.size() > kLargestText && LooksLikeText(HeadOf(content))) return std::nullopt;
    // With no folder, no data file is opened.
    ForEachTensor(LoadModel(content), [&](const StoredTensor& tensor) {
      if (const auto location = FindExternalKey(tensor, "location")) locations.emplace(*location);
    });
  } catch (const CancelledError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const std::string& location : locations) {
    const std::string data = os::FolderOf(path) + location, real = os::RealPath(data);
    places.insert(PlaceOf(data));
    if (!real.empty()) places.insert(PlaceOf(real));
  }
  return places;
}

StringMap<std::string> DataUsersIn(const std::string& folder, const std::string& except,
                                   std::string_view name_part) {
  const std::string left_out = except.empty() ? "" : PlaceOf(except);
  StringMap<std::string> users;
  for (const std::string& name : os::ListFolder(folder)) {
    CheckCancelled();
    if (name.find(name_part) == std::string::npos || name.ends_with(".data") ||
        IsTemporaryName(name)) {
      continue;
    }
    const std::string path = folder + name;
    if (PlaceOf(path) == left_out || PlaceOf(os::RealPath(path)) == left_out) continue;
    for (const std::string& place : DataFilesOf(path).value_or(StringSet())) users[place] = path;
  }
  return users;
}

}  // namespace sard::io
