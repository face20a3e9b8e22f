#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/format.h"
#include "base/os/process.h"
#include "base/thread_pool.h"
#include "sard/io.h"
#include "support/graph_case.h"

// Every allocation of this program goes through these, but for the arena's largest blocks. Those
// are mapped, and each still makes a shared_ptr's control block here. All forms that could meet are
// replaced, as AddressSanitizer has its own of the rest.
namespace {
std::atomic<int64_t> allocations{0};
std::atomic<int64_t> alive{0};
std::atomic<int64_t> failing{-1};  // The value of `allocations` at which one fails.

#if defined(_WIN32)
void* Take(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }
void Release(void* memory) { _aligned_free(memory); }
#else
void* Take(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}
void Release(void* memory) { std::free(memory); }
#endif

void* Counted(size_t bytes, size_t alignment = alignof(std::max_align_t)) noexcept {
  void* memory = allocations++ == failing ? nullptr : Take(bytes, alignment);
  alive += memory != nullptr;
  return memory;
}

void* OrThrow(void* memory) { return memory ? memory : throw std::bad_alloc(); }

void Free(void* memory) {
  alive -= memory != nullptr;
  Release(memory);
}
}  // namespace

void* operator new(size_t bytes) { return OrThrow(Counted(bytes)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return Counted(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return OrThrow(Counted(bytes, static_cast<size_t>(alignment)));
}
void operator delete(void* memory) noexcept { Free(memory); }
void operator delete(void* memory, size_t) noexcept { Free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { Free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { Free(memory); }

namespace sard::test {
namespace {

int64_t AllocationsOfRun(Session& session) {
  const int64_t before = allocations;
  session.Run();
  return allocations - before;
}

TEST(AllocationTest, ASecondRunWithTheSameShapesAllocatesNothing) {
  GraphCase graph(R"(
      c = Conv<pads = [1, 1, 1, 1]>(x, w) r = Relu(c) e = Conv(r, w1) d = Conv<group = 32>(e, dw)
      two = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>() big = Resize<mode = "linear">(d, , two)
      pool = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(big) mean = GlobalAveragePool(pool) gated = Mul(pool, mean)
      front = Shape<end = 2>(gated) rest = Constant<value_ints = [-1]>() target = Concat<axis = 0>(front, rest)
      flat = Reshape(gated, target) tokens = Transpose<perm = [0, 2, 1]>(flat) n = LayerNormalization(tokens, s)
      scores = MatMul(n, flat) p = Softmax(scores) a = MatMul(p, n) h = LSTM<hidden_size = 8>(a, lw, lr)
      y = MatMul(h, out))",
                  {{"x", {1, 32, 16, 16}}},
                  {{"w", {32, 32, 3, 3}},
                   {"w1", {32, 32, 1, 1}},
                   {"dw", {32, 1, 3, 3}},
                   {"s", {32}},
                   {"lw", {1, 32, 32}},
                   {"lr", {1, 32, 8}},
                   {"out", {8, 5}}});
  graph.model.graph.inputs[0].type = {kFloat32,
                                      {Dim::Symbol("n"), 32, Dim::Symbol("h"), Dim::Symbol("w")}};
  Session session(Program(graph.FromFile(), {.threads = 2}));
  for (const Shape& shape : {Shape{1, 32, 16, 16}, Shape{2, 32, 20, 24}, Shape{1, 32, 10, 12}}) {
    session.SetInput("x", RandomFloats(shape));
    EXPECT_GT(AllocationsOfRun(session), 0);
    session.SetInput("x", RandomFloats(shape));
    EXPECT_EQ(AllocationsOfRun(session), 0) << ToString(shape);
  }
}

// Whether `work` came as far as its allocation number `index`, which fails. It may then throw only
// what stands for a lack of memory.
bool WithFault(int64_t index, FunctionRef<void()> work) {
  const int64_t target = allocations + index;
  failing = target;
  try {
    work();
  } catch (const std::bad_alloc&) {
    EXPECT_GT(allocations, target);
  } catch (const LimitError&) {
    EXPECT_GT(allocations, target);
  }
  failing = -1;
  return allocations > target;
}

void ExpectNoFaultLeaks(FunctionRef<void()> work) {
  work();  // Fills the tables that last for good.
  const int64_t before = alive;
  int64_t index = 0;
  for (; WithFault(index, work); ++index) ASSERT_EQ(alive, before) << "allocation " << index;
  EXPECT_GT(index, 0);
}

GraphCase Varied() {
  GraphCase graph(R"(
      c = Conv(x, w) r = Relu(c) f = Flatten(r) t = Transpose(m) p = MatMul(f, t)
      n = Constant<value_int = 2>()
      y = Loop(n, , p) <body = b (int64 i, bool go, float v) => (bool go, float u) { u = Neg(v) }>)",
                  {{"x", {1, 2, 3, 3}}}, {{"w", {4, 2, 2, 2}}, {"m", {3, 16}}});
  graph.model.graph.inputs[0].type = {kFloat32, {Dim::Symbol("n"), 2, 3, 3}};
  return graph;
}

TEST(FaultTest, LoadingAndSerializingLeakNothing) {
  Model model = Varied().model;
  model.graph.initializers.emplace_back(RandomFloats({300}), "outside");
  for (const char* suffix : {"onnx", "onnxtxt"}) {
    const std::string path = Format("{}fault{}.{}", ::testing::TempDir(), os::ProcessId(), suffix);
    const bool text = path.ends_with("txt");
    SaveModel(model, path, {text ? WeightStorage::kSingleFile : WeightStorage::kExternal});
    ExpectNoFaultLeaks([&] { LoadModel(path, {.copy = !text}); });
    ExpectNoFaultLeaks([&] { SerializeModel(model); });
    std::remove(path.c_str());
    std::remove((path + ".data").c_str());
  }
}

TEST(FaultTest, CompilingLeaksNothing) {
  const GraphCase graph = Varied();
  ExpectNoFaultLeaks([&] { Program(graph.model, {.threads = 1}); });
}

TEST(FaultTest, RunningLeaksNothingAndLeavesTheSessionUsable) {
  const GraphCase graph = Varied();
  const std::map<std::string, Value> larger = {{"x", RandomFloats({3, 2, 3, 3})}};
  for (const Backend backend : {Backend::kCpu, Backend::kReference}) {
    const Program program(graph.model, {.backend = backend, .threads = 1});
    ExpectNoFaultLeaks([&] { Session(program).Run(graph.inputs); });

    const Tensor want = Session(program).Run(larger)[0].tensor();
    for (int64_t index = 0;; ++index) {
      Session session(program);
      const auto grow = [&] {
        session.Run(graph.inputs);
        session.Run(larger);
      };
      if (!WithFault(index, grow)) break;
      ASSERT_TRUE(Identical(session.Run(larger)[0].tensor(), want)) << "allocation " << index;
    }
  }
}

TEST(FaultTest, LendingWeightsLeaksNothing) {
  const GraphCase graph("y = MatMul(x, w)", {{"x", {2, 100}}}, {{"w", {100, 100}}});
  const Model model = graph.FromFile();
  const Tensor want = graph.Run({.threads = 1})[0].tensor();
  ExpectNoFaultLeaks([&] {
    Session session(Program(model, {.threads = 1}));
    for (int run = 0; run < 2; ++run)
      EXPECT_TRUE(Identical(session.Run(graph.inputs)[0].tensor(), want));
  });
}

TEST(FaultTest, APoolThatCannotStartItsThreadsStillWorks) {
  for (int64_t index = 0; index < 4; ++index) {
    ThreadPool pool(2);
    std::atomic<int64_t> total = 0;
    const auto add_up = [&] { pool.For(10, [&](int64_t i, int) { total += i; }); };
    WithFault(index, add_up);
    add_up();
    EXPECT_EQ(total, 90);
  }
}

}  // namespace
}  // namespace sard::test
