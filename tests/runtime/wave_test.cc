// Steps that run side by side.
#include "runtime/wave.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>
#include <utility>

#include "support/graph_case.h"

namespace sard::test {
namespace {

using ::testing::HasSubstr;

// Each branch is too small to share out, and the last could write over what the others read.
const std::string kBranches = R"(
    a = Softmax(x)
    b = MatMul(a, w) flat = Flatten<axis = 0>(b) c = Softmax<axis = 0>(a) d = Gather(a, i)
    e = LogSoftmax(a) f = Hardmax(a) g = Transpose(a) h = Softmax(a) t = Transpose(g)
    y = Concat<axis = 0>(b, c, d, e, f, t, h))";

GraphCase Branches() {
  GraphCase graph(kBranches, {{"x", {200, 16}}}, {{"w", {16, 16}}});
  graph.model.graph.inputs.emplace_back("i", ValueType(kInt64, {400}));
  graph.inputs["i"] = Tensor::Of({400}, std::vector<int64_t>(400, 7), kInt64);
  return graph;
}

TEST(WaveTest, GivesTheSameBitsOnEveryRun) {
  GraphCase graph = Branches();
  Session session(Program(graph.model, {.threads = 4}));
  for (int run = 0; run < 20; ++run) {
    graph.inputs["x"] = RandomFloats({200, 16});
    ExpectSameBits(graph.Run({.threads = 1}), session.Run(graph.inputs));
  }
}

TEST(WaveTest, BlamesTheStepThatFailedAndGoesOnWorking) {
  const GraphCase graph = Branches();
  Session session(Program(graph.model, {.threads = 4}));
  std::map<std::string, Value> wrong = graph.inputs;
  wrong["i"] = Tensor::Of({400}, std::vector<int64_t>(400, 999), kInt64);
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT(MessageOf<Error>([&] { session.Run(wrong); }), HasSubstr("Gather"));
    ExpectSameBits(graph.Run({.threads = 1}), session.Run(graph.inputs));
  }
}

// From its second run on, it waits for two others.
class Meeting final : public kernel::Route {
 public:
  explicit Meeting(std::atomic<int>& arrived) : arrived_(arrived) {}

  void Run(StepContext& ctx) const override {
    scratch = ctx.Scratch(100);
    if (std::exchange(is_first_, false)) return;
    for (++arrived_; arrived_ < 3;) std::this_thread::yield();
  }
  std::string_view name() const override { return "meeting"; }

  mutable std::byte* scratch = nullptr;

 private:
  std::atomic<int>& arrived_;
  mutable bool is_first_ = true;
};

TEST(WaveTest, SerialStepsRunAtOnceWithScratchOfTheirOwn) {
  ThreadPool pool(3, /*cores=*/3);
  runtime::Workspace workspace(pool, {}, 0);
  const Value input = RandomFloats({1 << 14});
  const Value* const inputs[] = {&input};
  std::atomic<int> arrived = 0;
  const Meeting steps[] = {Meeting(arrived), Meeting(arrived), Meeting(arrived)};
  runtime::Wave::Habits habits[3];
  runtime::Wave wave;
  for (int run = 0; run < 2; ++run) {
    for (int i = 0; i < 3; ++i) wave.Add({i, &steps[i], inputs, {}, &habits[i]});
    wave.Run(workspace, [](int) {});
  }
  EXPECT_GE(steps[1].scratch - steps[0].scratch, 100);
  EXPECT_GE(steps[2].scratch - steps[1].scratch, 100);
}

}  // namespace
}  // namespace sard::test
