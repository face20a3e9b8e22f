#include "io/replace_model.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/file_lock.h"
#include "base/format.h"
#include "io/data_users.h"

namespace sard::io {
namespace {

// FNV-1a. Every build of sard must give the same number.
uint64_t NumberOf(std::string_view name) {
  uint64_t number = 0xcbf29ce484222325;
  for (const char c : name) number = (number ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return number;
}

// A second name for a data file, which tells whose it is.
std::string SpareName(const std::string& data_name, int attempt) {
  return TemporaryName(NumberOf(data_name), attempt) + ".data";
}

bool IsSpareOf(std::string_view name, const std::string& data_name) {
  const std::string first = SpareName(data_name, 0);
  return name.starts_with(first.substr(0, first.rfind('-') + 1));
}

// The model at a path, from when this save's turn has come.
class Replaced {
 public:
  explicit Replaced(const std::string& path)
      : path_(path),
        folder_(os::FolderOf(path)),
        lock_(FileLock::Take(folder_ + TemporaryName(NumberOf(os::FileNameOf(path)), 0) + ".lock")),
        used_(DataFilesOf(path).value_or(StringSet())) {}

  // NAME.data, or else NAME.1.data and so on. A file that this model does not use may be another's.
  std::string ChooseDataName() {
    for (int number = 0;; ++number) {
      std::string name = DataName(number);
      const bool is_free = !os::PathExists(folder_ + name) || Owns(name);
      if (is_free && (used_.empty() || !OthersUse(name))) return name;
    }
  }

  // For when the new model is in place. `data_name` is its data file, if it has one.
  void RemoveUnusedData(const std::string& data_name) {
    for (const std::string& place : used_) {
      const std::string name = os::FileNameOf(place);
      const bool is_ours = IsTemporaryName(name) || (!data_name.empty() && IsDataName(name));
      if (is_ours && name != data_name && PlaceOf(folder_ + name) == place && !OthersUse(name)) {
        os::RemoveFile(place);
      }
    }
  }

 private:
  std::string DataName(int number) const {
    return os::FileNameOf(path_) + (number == 0 ? "" : Format(".{}", number)) + ".data";
  }

  bool IsDataName(const std::string& name) const {
    const size_t start = std::min(os::FileNameOf(path_).size() + 1, name.size());
    int number = 0;
    std::from_chars(name.data() + start, name.data() + name.size(), number);
    return name == DataName(number);
  }

  // After a kill, the model may be using the second name of its file.
  bool Owns(const std::string& name) const {
    return used_.contains(PlaceOf(folder_ + name)) ||
           std::any_of(used_.begin(), used_.end(), [&](const std::string& place) {
             return IsSpareOf(os::FileNameOf(place), name);
           });
  }

  bool OthersUse(const std::string& name) {
    if (!others_) others_ = DataUsersIn(folder_, path_);
    return others_->contains(PlaceOf(folder_ + name));
  }

  std::string path_, folder_;
  FileLock lock_;
  StringSet used_;
  std::optional<StringMap<std::string>> others_;
};

}  // namespace

void RemoveLeftovers(const std::string& folder) {
  // A save holds the locks of its files until a model uses them, so the models are read after that.
  for (const std::string& name : os::ListFolder(folder)) {
    if (!IsTemporaryName(name)) continue;
    const std::optional<FileLock> lock = FileLock::Try(folder + name);
    if (lock && !DataUsersIn(folder).contains(PlaceOf(folder + name)))
      os::RemoveFile(folder + name);
  }
}

void ReplaceModel(const std::string& path, AtomicFile& model) {
  Replaced replaced(path);
  model.Commit();
  replaced.RemoveUnusedData("");
}

void ReplaceModelAndData(const std::string& path, AtomicFile& model, const ModelWriters& write) {
  Replaced replaced(path);
  const std::string folder = os::FolderOf(path), name = replaced.ChooseDataName();
  AtomicFile data(folder + name);
  write.data(data);
  write.model(model, name);

  // Two files cannot be replaced in one step. While the data file changes, a model stands in that
  // reads the new data under a second name. Where there are no hard links, that is a copy.
  std::string spare = SpareName(name, 0);
  for (int attempt = 1; os::PathExists(folder + spare); ++attempt) spare = SpareName(name, attempt);
  std::optional<AtomicFile> copy;
  const bool is_linked = os::LinkFile(data.temporary_path(), folder + spare);
  if (!is_linked && os::PathExists(folder + name)) {
    write.data(copy.emplace(folder + name));
    copy->CommitAs(folder + spare);
  }
  if (is_linked || copy) {
    try {
      AtomicFile interim(path);
      write.model(interim, spare);
      interim.Commit();
    } catch (...) {
      os::RemoveFile(folder + spare);
      throw;
    }
  }
  data.Commit();
  model.Commit();
  os::RemoveFile(folder + spare);
  replaced.RemoveUnusedData(name);
}

}  // namespace sard::io
