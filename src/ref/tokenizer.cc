#include "ops/tokenizer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

void Run(const ops::Tokenizer& op, StepContext& ctx) {
  const Tensor& texts = ctx.Input(0);
  std::vector<std::vector<std::string_view>> rows;
  size_t width = 0;
  for (const std::string& text : std::span(texts.data<std::string>(), texts.size())) {
    CheckCancelled();
    width = std::max(width, rows.emplace_back(op.Tokens(text)).size());
  }
  // Marks stand around nothing only if some other text has a token.
  if (op.marks && width == 2) {
    width = 0;
    rows.clear();
  }
  Shape shape = texts.shape();
  shape.push_back(static_cast<int64_t>(width));
  ctx.CheckMemory(CheckedMul(shape.NumElements(), std::ssize(op.padding)));
  std::string* out = ctx.AllocateOutput(0, shape).data<std::string>();
  for (const std::vector<std::string_view>& tokens : rows) {
    out = std::fill_n(std::copy(tokens.begin(), tokens.end(), out), width - tokens.size(),
                      op.padding);
  }
}
SARD_REFERENCE_KERNEL(Tokenizer);

}  // namespace
}  // namespace sard::ref
