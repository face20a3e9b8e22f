// How weights are packed, and how often.
#include "base/format.h"
#include "kernel/packed_forms.h"
#include "ops/matmul.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

std::vector<GraphCase> Layers() {
  return {// These two are read in several pieces.
          {"t = MatMul(x, w) u = Add(t, b) v = Add(u, r) y = Relu(v)",
           {{"x", {3, 130}}, {"r", {3, 4111}}},
           {{"w", {130, 4111}}, {"b", {4111}}}},
          {"y = Gemm<transB = 1>(x, w, b)", {{"x", {1, 1301}}}, {{"w", {450, 1301}}, {"b", {450}}}},
          {"c = Conv<pads = [1, 1, 1, 1]>(x, w) y = Conv<group = 2>(c, v)",
           {{"x", {1, 32, 12, 12}}},
           {{"w", {48, 32, 3, 3}}, {"v", {70, 24, 5, 2}}}},
          {"e = Conv(x, w) y = Conv<group = 200>(e, d)",
           {{"x", {1, 50, 4, 4}}},
           {{"w", {200, 50, 1, 1}}, {"d", {200, 1, 3, 3}}}},
          {"y = GRU<hidden_size = 96, direction = \"bidirectional\">(x, w, r)",
           {{"x", {3, 1, 20}}},
           {{"w", {2, 288, 20}}, {"r", {2, 288, 96}}}}};
}

TEST(WeightsTest, ThoseOfAFileGiveTheSameBitsAndCanBeReadBack) {
  for (const GraphCase& layer : Layers()) {
    SCOPED_TRACE(layer.text);
    const Model model = layer.FromFile();
    const Tensor exact = layer.Run({.backend = Backend::kReference})[0].tensor();
    ForEachTarget([&] {
      const Tensor want = layer.Run({.threads = 1})[0].tensor();
      EXPECT_TRUE(Near(want, exact, 2e-5));
      Session session(Program(model, {.threads = 2}));
      EXPECT_TRUE(Identical(session.Run(layer.inputs)[0].tensor(), want));
      EXPECT_TRUE(Identical(session.program().model().graph.initializers.back().ToTensor(),
                            model.graph.initializers.back().ToTensor()));
    });
  }
}

TEST(WeightsTest, ASharedOneIsPackedOnceForEachWayOfReadingIt) {
  const StoredTensor first(RandomFloats({4, 4})), second(RandomFloats({4, 4}));
  const Node node("MatMul", {"x", "w"}, {"y"});
  const auto op =
      ops::Operator::Parse(node, ops::ResolveSchema(node, {{"", 23}}, Registry::Global()));
  ThreadPool pool(1);
  kernel::PackedForms forms;
  int packed = 0;
  const auto form_of = [&](const StoredTensor& weights, bool transposed) {
    const StoredTensor* const constants[] = {nullptr, &weights};
    return forms.Get({node, *op, {}, constants, pool, forms}, {1}, {transposed},
                     [&] { return ++packed; });
  };
  EXPECT_EQ(form_of(first, false), 1);
  EXPECT_EQ(form_of(first, true), 2);
  EXPECT_EQ(form_of(second, false), 3);
  EXPECT_EQ(form_of(StoredTensor(first), false), 1);

  GraphCase("a = MatMul(x, w) b = Gemm<transB = 1>(a, w) y = MatMul(b, w)", {{"x", {3, 20}}},
            {{"w", {20, 20}}})
      .ExpectTunedMatchesReference();
  GraphCase("a = Conv<group = 2>(x, w) b = Conv(z, w) y = Add(a, b)",
            {{"x", {1, 8, 3}}, {"z", {1, 4, 3}}}, {{"w", {6, 4, 1}}})
      .ExpectTunedMatchesReference();
}

}  // namespace
}  // namespace sard::test
