// The wire format of models and of values.
#include "fuzz/fuzz.h"
#include "sard/check.h"
#include "sard/serialize.h"
#include "sard/text.h"

namespace sard::fuzz {
namespace {

void TryModel(const Bytes& bytes, const LoadOptions& options) {
  Model model;
  if (!Accepts([&] { model = LoadModel(bytes, options); })) return;
  Check(model, {.shapes = false, .limits = options.limits});
  Accepts([&] { ToText(model); });
  std::string saved;
  if (!Accepts([&] { saved = SerializeModel(model); }) || saved.empty()) return;
  Require(SerializeModel(LoadModel(Bytes(saved), options)) == saved,
          "a saved model loads, and is saved as the same bytes");
}

void TryValue(const Bytes& bytes, ValueKind kind, const LoadOptions& options) {
  Value value;
  if (!Accepts([&] { value = DeserializeValue(bytes, kind, options); })) return;
  Check(value, {.limits = options.limits});
  const std::string saved = SerializeValue(value);
  Require(SerializeValue(DeserializeValue(Bytes(saved), value.kind())) == saved,
          "a saved value loads, and is saved as the same bytes");
}

}  // namespace
}  // namespace sard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sard;
  const LoadOptions options{.limits = fuzz::SmallLimits()};
  const Bytes bytes = fuzz::BytesOf(data, size);
  fuzz::TryModel(bytes, options);
  using Kind = ValueKind;
  for (const ValueKind kind :
       {Kind::kTensor, Kind::kSparseTensor, Kind::kSequence, Kind::kMap, Kind::kOptional})
    fuzz::TryValue(bytes, kind, options);
  return 0;
}
