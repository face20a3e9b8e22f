#include <atomic>
#include <cstdlib>
#include <new>

#include "support/graph_case.h"

// Every allocation of this program goes through these, but for the arena's largest blocks. Those
// are mapped, and each still makes a shared_ptr's control block here.
namespace {
std::atomic<int64_t> allocations{0};

void* Counted(size_t bytes, size_t alignment) {
  ++allocations;
  void* memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (!memory) throw std::bad_alloc();
  return memory;
}
}  // namespace

void* operator new(size_t bytes) { return Counted(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return Counted(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }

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
  Session session(Program(graph.model, {.threads = 2}));
  for (const Shape& shape : {Shape{1, 32, 16, 16}, Shape{2, 32, 20, 24}, Shape{1, 32, 10, 12}}) {
    session.SetInput("x", RandomFloats(shape));
    EXPECT_GT(AllocationsOfRun(session), 0);
    session.SetInput("x", RandomFloats(shape));
    EXPECT_EQ(AllocationsOfRun(session), 0) << ToString(shape);
  }
}

}  // namespace
}  // namespace sard::test
