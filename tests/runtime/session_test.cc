#include "sard/session.h"

#include <gmock/gmock.h>

#include <thread>

#include "sard/cancel.h"
#include "sard/text.h"
#include "support/tensors.h"

namespace sard::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SessionTest : public ::testing::TestWithParam<Backend> {
 protected:
  static Program Compile(const std::string& graph, ProgramOptions options = {}) {
    options.backend = GetParam();
    return Program(ParseText<Model>("<ir_version: 10, opset_import: [\"\": 21]> test " + graph),
                   std::move(options));
  }
  static std::vector<float> Elements(const Value& value) {
    return value.tensor().ToVector<float>();
  }
};

constexpr const char* kTwoSteps =
    "(float[n, 2] x) => (y) { t = Neg(x) y = Concat<axis = 0>(t, x) }";

TEST_P(SessionTest, TellsTypesBeforeARun) {
  EXPECT_EQ(ToString(Compile(kTwoSteps).outputs()[0].type), "float[2*n, 2]");
  EXPECT_EQ(ToString(Compile(kTwoSteps, {.input_shapes = {{"x", {3, 2}}}}).TypeOf("t")),
            "float[3, 2]");
  EXPECT_EQ(ToString(Compile(kTwoSteps, {.dims = {{"n", 4}}}).TypeOf("y")), "float[8, 2]");
  EXPECT_THAT(MessageOf<InputError>([] { Compile(kTwoSteps, {.dims = {{"m", 4}}}); }),
              HasSubstr("[n]"));
  EXPECT_THAT(MessageOf<InputError>([] { Compile(kTwoSteps, {.input_shapes = {{"x", {3, 3}}}}); }),
              HasSubstr("float[n, 2]"));
}

TEST_P(SessionTest, GivesIntermediatesAndFollowsChangingShapes) {
  Session session(Compile(kTwoSteps, {.outputs = {"t", "y"}}));
  const std::vector<Value> first = session.Run({{"x", Floats({1, 2}, {1, 2})}});
  const std::vector<Value> second = session.Run({{"x", Floats({2, 2}, {3, 4, 5, 6})}});
  EXPECT_THAT(Elements(session.Run({{"x", Floats({1, 2}, {7, 8})}})[1]), ElementsAre(-7, -8, 7, 8));
  EXPECT_EQ(session.Run({{"x", Floats({0, 2}, {})}})[1].tensor().shape(), Shape({0, 2}));
  // Results that the caller holds are not written over.
  EXPECT_THAT(Elements(first[1]), ElementsAre(-1, -2, 1, 2));
  EXPECT_THAT(Elements(second[0]), ElementsAre(-3, -4, -5, -6));
}

TEST_P(SessionTest, UsesTheCallersBuffersInPlace) {
  float in[] = {1, 2}, out[4] = {};
  Session session(Compile(kTwoSteps));
  session.SetInput("x", Tensor::View(kFloat32, {1, 2}, in));
  session.AttachOutput("y", Tensor::View(kFloat32, {2, 2}, out));
  session.Run();
  in[0] = 5;
  session.Run();
  EXPECT_THAT(out, ElementsAre(-5, -2, 5, 2));
  EXPECT_EQ(session.Output("y").tensor().data<float>(), out);
  session.SetInput("x", Floats({2, 2}, {1, 2, 3, 4}));
  EXPECT_THAT(MessageOf<InputError>([&] { session.Run(); }),
              AllOf(HasSubstr("float[4, 2]"), HasSubstr("float[2, 2]")));
}

TEST_P(SessionTest, ABufferMayBeBothInputAndOutput) {
  Session session(Compile("(float[2, 2] x) => (y) { y = Transpose(x) }"));
  const Tensor state = Floats({2, 2}, {1, 2, 3, 4});
  session.SetInput("x", state);
  session.AttachOutput("y", state);
  session.Run();
  EXPECT_THAT(Elements(state), ElementsAre(1, 3, 2, 4));
}

TEST_P(SessionTest, OutputsShareNoMemoryWithInputsWeightsOrEachOther) {
  Session session(
      Compile("(float[1] x) => (x, w, y, z) <float[1] w = {7}> { y = Neg(x) z = Identity(y) }"));
  const Tensor x = Floats({1}, {1});
  for (int run = 0; run < 2; ++run) {
    std::vector<float> seen;
    for (Value& output : session.Run({{"x", x}}))
      seen.push_back(std::exchange(*output.tensor().data<float>(), 99));
    EXPECT_THAT(seen, ElementsAre(1, 7, -1, -1));
  }
}

TEST_P(SessionTest, ShapesFollowTheData) {
  Session session(
      Compile("(float[4] x, int64[2] s) => (y, r) { n = NonZero(x) f = Cast<to = 1>(n) y = Neg(f) "
              "r = Reshape(x, s) }"));
  EXPECT_THAT(
      Elements(session.Run({{"x", Floats({4}, {0, 1, 0, 0})}, {"s", Int64s({2}, {2, 2})}})[0]),
      ElementsAre(-1));
  const std::vector<Value> outputs =
      session.Run({{"x", Floats({4}, {0, 1, 1, 1})}, {"s", Int64s({2}, {4, 1})}});
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(-1, -2, -3));
  EXPECT_EQ(outputs[1].tensor().shape(), Shape({4, 1}));
}

TEST_P(SessionTest, WrongInputsShowWhatTheModelExpects) {
  Session session(Compile("(float[n, 2] image) => (y) { y = Neg(image) }"));
  const std::map<std::string, Value> wrong[] = {{},
                                                {{"imgae", Floats({1, 2}, {1, 2})}},
                                                {{"image", Int64s({1, 2}, {1, 2})}},
                                                {{"image", Floats({2}, {1, 2})}}};
  for (const auto& inputs : wrong) {
    EXPECT_THAT(MessageOf<InputError>([&] { session.Run(inputs); }),
                AllOf(HasSubstr("\"image\""), HasSubstr("float[n, 2]")));
  }
  EXPECT_THAT(Elements(session.Run({{"image", Floats({1, 2}, {1, 2})}})[0]), ElementsAre(-1, -2));
}

TEST_P(SessionTest, SizesOfOneNameMayDifferIfTheGraphAllowsIt) {
  Session session(
      Compile("(float[n] a, float[n] b) => (y, size) { y = Add(a, b) size = Shape(b) }"));
  const std::vector<Value> outputs =
      session.Run({{"a", Floats({1}, {1})}, {"b", Floats({2}, {2, 3})}});
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(3, 4));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(2));
  EXPECT_THAT(MessageOf<InputError>([&] {
                session.Run({{"a", Floats({3}, {1, 2, 3})}, {"b", Floats({2}, {2, 3})}});
              }),
              HasSubstr("\"n\" is 3 in input \"a\" but 2 in input \"b\""));
}

TEST_P(SessionTest, AnInitializerThatIsAnInputMayBeOverridden) {
  Session session(
      Compile("(float[1] x, float[1] w) => (y) <float[1] w = {10}> { n = Neg(w) y = Add(x, n) }"));
  EXPECT_EQ(session.program().inputs().size(), 1);
  EXPECT_THAT(Elements(session.Run({{"x", Floats({1}, {1})}, {"w", Floats({1}, {3})}})[0]),
              ElementsAre(-2));
  EXPECT_THAT(Elements(session.Run({{"x", Floats({1}, {1})}})[0]), ElementsAre(-9));
}

TEST_P(SessionTest, StaysUsableAfterPassingTheMemoryLimit) {
  Session session(
      Compile("(int64[1] s) => (y) { c = ConstantOfShape(s) e = Exp(c) y = ReduceSum(e) }",
              {.limits = {.max_memory = 1 << 20}}));
  EXPECT_THAT(
      MessageOf<LimitError>([&] { session.Run({{"s", Int64s({1}, {1 << 20})}}); }),
      AllOf(HasSubstr("ConstantOfShape"), HasSubstr("4194304 bytes"), HasSubstr("max_memory")));
  EXPECT_THAT(Elements(session.Run({{"s", Int64s({1}, {1000})}})[0]), ElementsAre(1000));
}

TEST_P(SessionTest, ManyThreadsShareOneProgram) {
  const Program program =
      Compile("(float[n, 64] x) => (y) { t = Transpose(x) y = MatMul(x, t) }", {.threads = 2});
  std::vector<std::jthread> threads;
  for (int64_t rows = 60; rows < 64; ++rows) {
    threads.emplace_back([&program, rows] {
      Session session(program);
      const Tensor ones = Floats({rows, 64}, std::vector<float>(rows * 64, 1));
      for (int run = 0; run < 50; ++run)
        EXPECT_EQ(Elements(session.Run({{"x", ones}})[0]), std::vector<float>(rows * rows, 64));
    });
  }
}

constexpr const char* kCounting = R"((int64 trips, float x) => (y) {
    y = Loop(trips, , x) <body = b (int64 i, bool go, float v) => (bool go, float u) { u = Neg(v) }>
})";

TEST_P(SessionTest, OneTokenStopsManyThreads) {
  const Program program = Compile(kCounting, {.threads = 2});
  const CancelToken token;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      Session session(program);
      session.SetInput("x", Floats({}, {1}));
      session.SetInput("trips", Int64s({}, {INT64_MAX}));
      const auto run = [&] {
        const CancelScope outer(token);
        const CancelScope inner(CancelToken(3600));
        session.Run();
      };
      EXPECT_THAT(MessageOf<CancelledError>(run), HasSubstr("it was cancelled"));
      session.SetInput("trips", Int64s({}, {3}));
      session.Run();
      EXPECT_THAT(Elements(session.Output(0)), ElementsAre(-1));
    });
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  token.Cancel();
}

TEST_P(SessionTest, KeepsItsInputsAndEarlierResultsWhenItReleasesMemory) {
  Session session(Compile(kTwoSteps));
  const std::vector<Value> first = session.Run({{"x", Floats({1, 2}, {1, 2})}});
  session.ReleaseMemory();
  EXPECT_THAT(MessageOf<InputError>([&] { session.Output(0); }), HasSubstr("no outputs yet"));
  session.Run();
  EXPECT_THAT(Elements(session.Output(0)), ElementsAre(-1, -2, 1, 2));
  EXPECT_THAT(Elements(first[0]), ElementsAre(-1, -2, 1, 2));
}

INSTANTIATE_TEST_SUITE_P(Backends, SessionTest,
                         ::testing::Values(Backend::kCpu, Backend::kReference));

}  // namespace
}  // namespace sard::test
