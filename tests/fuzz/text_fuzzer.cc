// ONNX's text syntax.
#include "fuzz/fuzz.h"
#include "sard/serialize.h"
#include "sard/text.h"

namespace sard::fuzz {
namespace {

template <class Part>
void Try(std::string_view text) {
  const LoadOptions options{.limits = SmallLimits()};
  std::string printed;
  Part part;
  if (!Accepts([&] { printed = ToText(ParseText<Part>(text, options)); })) return;
  Require(Accepts([&] { part = ParseText<Part>(printed, options); }), "printed text parses",
          printed);
  Require(ToText(part) == printed, "printed text prints as itself", printed + ToText(part));
}

}  // namespace
}  // namespace sard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sard;
  const std::string_view text = fuzz::BytesOf(data, size).view();
  fuzz::Try<Model>(text);
  fuzz::Try<Function>(text);
  fuzz::Try<Node>(text);
  return 0;
}
