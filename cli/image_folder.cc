#include "cli/image_folder.h"

#include "cli/paths.h"
#include "cli/pictures/decode.h"
#include "cli/progress.h"
#include "cli/system.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

// Where the folder's path starts in "[NAME=]PATH", or npos if the item names no folder.
size_t FolderStart(const std::string& item) {
  if (IsFolder(item)) return 0;
  for (size_t at = item.find('='); at != std::string::npos; at = item.find('=', at + 1)) {
    if (IsFolder(HomeExpanded(item.substr(at + 1)))) return at + 1;
  }
  return std::string::npos;
}

// A wrong option or an operator that cannot run would fail on every image alike.
bool CanBeFaultOfImage(const Error& error, bool was_read) {
  return error.kind() == ErrorKind::kLimit ||
         (was_read ? error.kind() == ErrorKind::kShape || error.kind() == ErrorKind::kRun
                   : error.kind() == ErrorKind::kFile || error.kind() == ErrorKind::kFormat);
}

}  // namespace

std::optional<ImageFolder> ImageFolder::Find(const Arguments& arguments) {
  ImageFolder folder;
  for (const std::string& item : arguments.Texts("--input")) {
    const size_t start = FolderStart(item);
    if (start == std::string::npos) {
      folder.other_items_.push_back(item);
      continue;
    }
    if (!folder.path_.empty()) throw UsageError("only one -i can be a folder. Run each in turn.");
    folder.prefix_ = item.substr(0, start);
    folder.path_ = HomeExpanded(item.substr(start));
  }
  if (folder.path_.empty()) return std::nullopt;
  return folder;
}

void ImageFolder::ForEach(const Arguments& arguments, const Model& model,
                          const Visitor& visit) const {
  const std::vector<std::string> files = FilesUnder(path_, PictureEndings());
  const Inputs others = ReadInputFiles(arguments, model, other_items_);
  std::optional<ProgressBar> bar(std::in_place);
  size_t bad = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    bool was_read = false;
    try {
      if (!IsPicture(Bytes::OpenFile(files[i]).view())) {
        throw FormatError(
            Format("{} is no PNG, JPEG, BMP, WebP or TIFF. Save it as one.", Quoted(files[i])));
      }
      Inputs inputs = ReadInputFiles(arguments, model, {prefix_ + files[i]});
      if (const std::string& name = inputs.begin()->first; others.contains(name)) {
        throw InputError(Format("input {} is given twice. Keep one.", Quoted(name)));
      }
      inputs.insert(others.begin(), others.end());
      was_read = true;
      visit(files[i], Completed(std::move(inputs), arguments, model));
    } catch (Error& error) {
      if (was_read) error.AddPlace(Quoted(files[i]));
      if (!arguments.Has("--skip-bad") || !CanBeFaultOfImage(error, was_read)) throw;
      bar.emplace();  // Wipes the line.
      PrintWarning(error.what());
      ++bad;
    }
    // On a terminal, the results themselves show the progress.
    if (!IsTerminal(stdout)) {
      bar->Show("running", static_cast<double>(i + 1), static_cast<double>(files.size()));
    }
  }
  bar.reset();
  if (bad == files.size()) throw InputError(Format("every image in {} is bad.", Quoted(path_)));
  if (bad > 0) PrintWarning(Format("skipped {} of {} images.", bad, files.size()));
}

std::string ImageFolder::MakePlace(const std::string& file, const std::string& target) const {
  const std::filesystem::path place =
      PathOf(target) / PathOf(file.substr(path_.size())).relative_path();
  std::error_code error;
  std::filesystem::create_directories(place.parent_path(), error);
  if (error) {
    throw FileError(Format("cannot make the folder {}: {}. Give another with -o.",
                           Quoted(TextOf(place.parent_path())), error.message()));
  }
  return TextOf(place);
}

}  // namespace sard::cli
