#include "cpu/kernels/attend.h"

namespace sard::cpu {
namespace {

using enum Heads::Axis;

// If a query clearly sees no key, its softmax spreads over the hidden ones, so all count.
int64_t EndOfRow(const ScoreStep& step, const Heads& mask, int64_t number, int64_t query) {
  const int64_t keys = mask.sizes[kFeature];
  int64_t end = keys;
  if (step.kind == ScoreStep::kCombine) {
    const float* row = mask.At(number, query);
    while (end > 0 && row[end - 1] <= KeyEnds::kMostHidden) --end;
    if (std::none_of(row, row + end, [](float x) { return x >= KeyEnds::kLeastSeen; })) end = 0;
  } else {
    const bool* row = mask.At<bool>(number, query);
    while (end > 0 && row[end - 1] == (step.kind == ScoreStep::kHide)) --end;
  }
  return end == 0 || end == keys ? INT64_MAX : end;
}

void RunKeyEnds(const KeyEnds& op, StepContext& ctx) {
  const Heads mask(ctx.Input(0));
  int64_t* ends = ctx.Output(0).data<int64_t>();
  for (int64_t sample = 0; sample < mask.sizes[kBatch]; ++sample) {
    int64_t end = 1;
    for (int64_t query = 0; query < mask.sizes[kPosition]; ++query) {
      for (int64_t head = 0; head < mask.sizes[kHead] && end < INT64_MAX; ++head)
        end = std::max(end, EndOfRow(op.step, mask, mask.Number(sample, head), query));
      *ends++ = end;
    }
  }
}

std::unique_ptr<Kernel> MakeKeyEnds(const Request& request) {
  return MakePlain<KeyEnds, RunKeyEnds>(request, "mask scan");
}
SARD_TUNED_KERNEL(KeyEnds, MakeKeyEnds);

}  // namespace
}  // namespace sard::cpu
