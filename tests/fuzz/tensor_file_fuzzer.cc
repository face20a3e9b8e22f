// .npy, .npz and TensorProto files.
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "io/npy.h"
#include "io/zip.h"
#include "sard/tensor_io.h"

namespace sard::fuzz {
namespace {

std::string NpyOf(const Tensor& tensor) {
  std::string content;
  io::WriteNpy(tensor, [&](std::string_view bytes) { content += bytes; });
  return content;
}

void Try(std::string_view content) {
  const Limits limits = SmallLimits();
  // ASan cannot see a read past the end of a mapped file, so these go over the bytes in place.
  if (content.starts_with(io::kNpyMagic)) Accepts([&] { io::ReadNpy(content, limits); });
  if (content.starts_with("PK"))
    Accepts([&] { io::ForEachZipMember(content, limits, [](auto, auto) {}); });

  // LoadTensors takes a path. scripts/fuzz runs this in a scratch folder.
  const std::string path = "tensor-" + std::to_string(getpid());
  std::FILE* file = std::fopen(path.c_str(), "wb");
  Require(file && std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
              std::fclose(file) == 0,
          "the file can be written");
  std::vector<NamedTensor> tensors;
  Accepts([&] { tensors = LoadTensors(path, limits); });
  unlink(path.c_str());

  for (const NamedTensor& named : tensors) {
    std::string saved;
    if (!Accepts([&] { saved = NpyOf(named.tensor); })) continue;
    Require(NpyOf(io::ReadNpy(saved, {})) == saved,
            "a saved tensor loads, and is saved as the same bytes");
  }
}

}  // namespace
}  // namespace sard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sard::fuzz::Try(sard::fuzz::BytesOf(data, size).view());
  return 0;
}
