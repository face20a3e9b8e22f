#include "io/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "base/active_scopes.h"
#include "io/input_limits.h"
#include "sard/cancel.h"

namespace sard::io {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr uint64_t kSeeZip64 = UINT32_MAX;
constexpr uint64_t kZip64Extra = 1;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

[[noreturn]] void FailDamaged() {
  Fail<FormatError>("the archive is truncated or damaged. Save or copy it again.");
}

// Reads little-endian numbers, within bounds.
class Cursor {
 public:
  Cursor(std::string_view bytes, uint64_t offset) : rest_(bytes) { Take(offset); }

  bool empty() const { return rest_.empty(); }
  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) FailDamaged();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  uint64_t Number(size_t size) {
    uint64_t value = 0;
    Take(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }
  // Steps over a record's signature, and `unused` bytes after it.
  void Enter(std::string_view signature, size_t unused) {
    if (Take(signature.size()) != signature) FailDamaged();
    Take(unused);
  }

 private:
  std::string_view rest_;
};

std::string Number(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

uint64_t Checksum(uint64_t so_far, std::string_view bytes) {
  return bytes.empty()
             ? so_far
             : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

struct Member {
  std::string_view name;
  std::string_view packed;
  uint64_t method = kStored;
  uint64_t checksum = 0;
  uint64_t size = 0;
};

Member ReadMember(std::string_view archive, Cursor& entry) {
  Member member;
  entry.Enter(kDirectoryEntry, 4);
  const bool encrypted = (entry.Number(2) & 1) != 0;
  member.method = entry.Number(2);
  entry.Take(4);
  member.checksum = entry.Number(4);
  uint64_t packed_size = entry.Number(4);
  member.size = entry.Number(4);
  const uint64_t name_size = entry.Number(2);
  const uint64_t extra_size = entry.Number(2);
  const uint64_t comment_size = entry.Number(2);
  entry.Take(8);
  uint64_t offset = entry.Number(4);
  member.name = entry.Take(name_size);
  for (Cursor extras(entry.Take(extra_size), 0); !extras.empty();) {
    const uint64_t id = extras.Number(2);
    Cursor extra(extras.Take(extras.Number(2)), 0);
    for (uint64_t* value : {&member.size, &packed_size, &offset}) {
      if (id == kZip64Extra && *value == kSeeZip64) *value = extra.Number(8);
    }
  }
  entry.Take(comment_size);
  if (encrypted || (member.method != kStored && member.method != kDeflated)) {
    Fail<FormatError>(
        "{} is encrypted, or packed with another method than deflate. Save it with numpy.savez.",
        Quoted(member.name));
  }
  Cursor local(archive, offset);
  local.Enter(kLocalHeader, 22);
  const uint64_t local_name_size = local.Number(2);
  local.Take(local_name_size + local.Number(2));
  member.packed = local.Take(packed_size);
  // Deflate cannot shrink anything more than 1032 times.
  if (member.size / 1032 > packed_size || (member.method == kStored && member.size != packed_size))
    FailDamaged();
  return member;
}

std::vector<Member> ReadDirectory(std::string_view archive) {
  constexpr size_t kLocatorSize = 20;
  const size_t end_offset = archive.rfind(kEnd);
  Cursor end(archive, end_offset);
  end.Enter(kEnd, 6);
  uint64_t count = end.Number(2);
  end.Take(4);
  uint64_t start = end.Number(4);
  if (end_offset >= kLocatorSize &&
      archive.substr(end_offset - kLocatorSize).starts_with(kEnd64Locator)) {
    Cursor end64(archive, Cursor(archive, end_offset - 12).Number(8));
    end64.Enter(kEnd64, 28);
    count = end64.Number(8);
    end64.Take(8);
    start = end64.Number(8);
  }
  std::vector<Member> members;
  for (Cursor entry(archive, start); members.size() < count;)
    members.push_back(ReadMember(archive, entry));
  return members;
}

std::string Inflate(const Member& member) {
  std::string content(member.size, '\0');
  z_stream stream = {};
  stream.next_in = reinterpret_cast<const Bytef*>(member.packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  constexpr uint64_t kPiece = 16 << 20;
  while (status == Z_OK && !ActiveScopes::Cause()) {
    stream.avail_in = std::min<uint64_t>(member.packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(content.size() - stream.total_out, kPiece);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = status == Z_STREAM_END && stream.total_out == content.size();
  inflateEnd(&stream);
  CheckCancelled();
  if (!whole) FailDamaged();
  return content;
}

}  // namespace

void ForEachZipMember(std::string_view archive, const Limits& limits,
                      FunctionRef<void(std::string_view, std::string_view)> visit) {
  const std::vector<Member> members = ReadDirectory(archive);
  uint64_t total = 0;
  for (const Member& member : members) CheckMemory(total += member.size, limits);
  for (const Member& member : members) {
    const std::string inflated = member.method == kDeflated ? Inflate(member) : "";
    const std::string_view content = member.method == kDeflated ? inflated : member.packed;
    if (Checksum(0, content) != member.checksum) FailDamaged();
    visit(member.name, content);
  }
}

// Every size goes in zip64's fields, so that large files take no other path than small ones.
void ZipWriter::Add(std::string_view name, FunctionRef<void(Sink)> write) {
  if (name.size() > UINT16_MAX)
    Fail<InputError>("the name {} is too long for a zip archive. Shorten it.", Quoted(name));
  uint64_t size = 0;
  uint64_t checksum = 0;
  write([&](std::string_view bytes) {
    size += bytes.size();
    checksum = Checksum(checksum, bytes);
  });
  constexpr uint64_t kUtf8Names = 0x800;
  constexpr uint64_t kStartOf1980 = 0x210000;  // A fixed time makes equal content an equal file.
  const std::string common = Number(kZip64Version, 2) + Number(kUtf8Names, 2) + Number(kStored, 2) +
                             Number(kStartOf1980, 4) + Number(checksum, 4) + Number(kSeeZip64, 4) +
                             Number(kSeeZip64, 4) + Number(name.size(), 2);
  const std::string sizes = Number(size, 8) + Number(size, 8);
  const auto extra = [](const std::string& fields) {
    return Number(kZip64Extra, 2) + Number(fields.size(), 2) + fields;
  };
  const std::string entry_extra = extra(sizes + Number(file_.size(), 8));
  directory_ += Format("{}{}{}{}{}{}{}{}", kDirectoryEntry, Number(kZip64Version, 2), common,
                       Number(entry_extra.size(), 2), std::string(10, '\0'), Number(kSeeZip64, 4),
                       name, entry_extra);
  ++count_;
  file_.Write(Format("{}{}{}{}{}", kLocalHeader, common, Number(extra(sizes).size(), 2), name,
                     extra(sizes)));
  write([&](std::string_view bytes) { file_.Write(bytes); });
}

void ZipWriter::Commit() {
  const uint64_t start = file_.size();
  file_.Write(directory_);
  // NumPy knows an empty archive only by a plain end record at its start.
  if (count_ > 0) {
    const uint64_t end64 = file_.size();
    const std::string record = Number(kZip64Version, 2) + Number(kZip64Version, 2) + Number(0, 8) +
                               Number(count_, 8) + Number(count_, 8) +
                               Number(directory_.size(), 8) + Number(start, 8);
    file_.Write(std::string(kEnd64) + Number(record.size(), 8) + record);
    file_.Write(std::string(kEnd64Locator) + Number(0, 4) + Number(end64, 8) + Number(1, 4));
  }
  const std::string count = Number(std::min<uint64_t>(count_, UINT16_MAX), 2);
  file_.Write(std::string(kEnd) + Number(0, 4) + count + count +
              Number(std::min<uint64_t>(directory_.size(), kSeeZip64), 4) +
              Number(std::min(start, kSeeZip64), 4) + Number(0, 2));
  file_.Commit();
}

}  // namespace sard::io
