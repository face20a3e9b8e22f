#include <cstring>
#include <thread>

#include "client.h"
#include "sard/io.h"
#include "sard/registry.h"

namespace menoh {
namespace {

using testing::HasSubstr;

// The codes are numbers here, because the numbers are what compiled clients know.
void ExpectFailure(int code, const std::string& words, const std::function<void()>& call) {
  SCOPED_TRACE(words);
  try {
    call();
    ADD_FAILURE() << "It succeeded.";
  } catch (const error& failure) {
    EXPECT_EQ(static_cast<int>(failure.error_code()), code) << failure.what();
    EXPECT_THAT(failure.what(), HasSubstr(words));
  }
}

TEST(MenohErrorsTest, Loading) {
  ExpectFailure(3, "missing.onnx", [] { make_model_data_from_onnx("missing.onnx"); });
  ExpectFailure(4, "opset 999", [] { FromText("y = Neg(x)", 999); });
  ExpectFailure(5, "digit.png", [] { make_model_data_from_onnx("examples/digits/digit.png"); });
  ExpectFailure(5, "ONNX", [] { FromBytes("\x08\xff"); });
  sard::Model untyped = sard::LoadModel(kDigits);
  untyped.graph.nodes[0].attributes.emplace_back().name = "group";
  ExpectFailure(7, "\"group\"", [&] { FromBytes(sard::SerializeModel(untyped)); });
}

TEST(MenohErrorsTest, BuildingNodeByNode) {
  model_data data;
  float value = 0;
  ExpectFailure(1, "no current node", [&] { data.add_input_name_to_current_node("x"); });
  ExpectFailure(6, "dtype 7", [&] { data.add_parameter("w", dtype_t(7), {1}, &value); });
  ExpectFailure(1, "null", [&] { data.add_parameter("w", dtype_t::float_, {1}, nullptr); });
  data.add_parameter("w", dtype_t::float_, {1}, &value);
  ExpectFailure(19, "\"w\"", [&] { data.add_parameter("w", dtype_t::float_, {1}, &value); });
  AddNode(data, "Elu", {"x"});
  data.add_attribute_int_to_current_node("alpha", 1);
  ExpectFailure(20, "\"alpha\"", [&] { data.add_attribute_float_to_current_node("alpha", 1); });
  ExpectFailure(1, "Give it type float", [&] { Table(data, {{"x", {1}}}); });
}

TEST(MenohErrorsTest, TheProfileTable) {
  const struct {
    int code;
    const char* words;
    const char* nodes;
    Inputs inputs = {{"x", {2, 3}}};
    Names outputs = {"y"};
  } cases[] = {
      {6, "bool", "y = IsNaN(x)"},
      {6, "int64", "i = Cast<to = 7>(x) y = Add(x, i)"},
      {8, "\"gain\"", "y = Relu<gain = 2>(x)"},
      {9, "Gemm", "y = Gemm(x, x)"},
      {10, "\"w\"", "y = Add(x, w)"},
      {10, "\"x\"", "y = Neg(x)", {}, {}},
      {10, "by then", "y = Add(x, z) z = Neg(y)"},
      {14, "Frobnicate", "h = Frobnicate(x) y = Neg(h)"},
      {14, "depend on data", "y = NonZero(x)"},
      {15, "axis is 2", "y = FC<axis = 2>(x, x, x)"},
      {15, "kernel_shape", "y = MaxPool(x)"},
      {17, "already an output", "y = Neg(x)", {{"x", {1}}}, {"y", "y"}},
      {17, "already exists", "y = Neg(x) y = Abs(x)"},
      {18, "[-1, 3]", "y = Neg(x)", {{"x", {-1, 3}}}},
      {22, R"("\x1b[2J")", "y = Neg(x)", {{"\x1b[2J", {1}}}},
      {23, "\"z\"", "y = Neg(x)", {{"x", {1}}}, {"z"}},
  };
  for (const auto& c : cases) {
    ExpectFailure(c.code, c.words, [&] { Table(FromText(c.nodes), c.inputs, c.outputs); });
  }
  const auto table = Table(FromText("y = Neg(x)"), {{"x", {1}}});
  ExpectFailure(10, "\"z\"", [&] { table.get_variable_profile("z"); });
  int32_t size = 42;
  EXPECT_EQ(menoh_variable_profile_table_get_dims_at(table.get(), "y", 1, &size), 1);
  EXPECT_EQ(menoh_variable_profile_table_get_dims_at(table.get(), "y", -1, &size), 1);
  EXPECT_EQ(menoh_dtype_size(-1, &size), 6);
  EXPECT_EQ(size, 42);
}

TEST(MenohErrorsTest, TheModel) {
  const model_data data = FromText("i = Cast<to = 7>(x) y = Gather(x, i)");
  model_builder builder(Table(data, {{"x", {1}}}));
  const struct {
    int code;
    const char* words;
    const char* backend;
    const char* config;
  } cases[] = {
      {13, "\"cuda\"", "cuda", ""},
      {12, "not JSON", "mkldnn", "{"},
      {1, "not JSON", "composite_backend", "{"},
      {16, "cpu_id", "mkldnn", R"({"cpu_id": 1})"},
      {1, "cpu_id", "mkldnn", R"({"cpu_id": "0"})"},
      {21, "no type", "composite_backend", R"({"backends": [{}]})"},
      {21, "\"syslog\"", "composite_backend", R"({"log_output": "syslog"})"},
  };
  for (const auto& c : cases) {
    ExpectFailure(c.code, c.words, [&] { builder.build_model(data, c.backend, c.config); });
  }
  float x = 5;
  ExpectFailure(1, "null", [&] { builder.attach_external_buffer("x", nullptr); });
  builder.attach_external_buffer("x", &x);
  ExpectFailure(17, "\"x\"", [&] { builder.attach_external_buffer("x", &x); });
  model built = builder.build_model(data, "mkldnn");
  ExpectFailure(10, "\"i\"", [&] { built.get_variable("i"); });
  ExpectFailure(16, "Gather", [&] { built.run(); });
  EXPECT_EQ(Evaluate(built, {-1}), Floats({-1}));
}

TEST(MenohErrorsTest, AForeignExceptionStopsAtTheBoundary) {
  sard::Registry::Global().Register(
      sard::Schema("Thrower", {1})
          .Input({"x", "tensor(float)"})
          .Output({"y", "tensor(float)"})
          .Infer([](const sard::OpNode&, sard::ShapeContext&) { throw 1; }));
  ExpectFailure(2, "foreign", [] { Table(FromText("y = Thrower(x)"), {{"x", {1}}}); });
  sard::Registry::Global().Deregister("Thrower", "");
}

TEST(MenohErrorsTest, NullPointersAreRefused) {
  EXPECT_EQ(menoh_make_model_data(nullptr), 1);
  EXPECT_EQ(menoh_model_run(nullptr), 1);
  EXPECT_EQ(menoh_build_model(nullptr, nullptr, nullptr, nullptr, nullptr), 1);
  menoh_model_data_handle data;
  EXPECT_EQ(menoh_make_model_data_from_onnx(nullptr, &data), 1);
  EXPECT_EQ(menoh_make_model_data_from_onnx_data_on_memory(nullptr, -1, &data), 1);
  menoh_delete_model(nullptr);
}

TEST(MenohErrorsTest, EachThreadHasItsOwnBoundedMessage) {
  EXPECT_THROW(Table(model_data(), {{std::string(5000, 'x'), {1}}}), error);
  std::thread([] {
    EXPECT_STREQ(menoh_get_last_error_message(), "");
    EXPECT_EQ(menoh_model_run(nullptr), 1);
  }).join();
  EXPECT_EQ(std::strlen(menoh_get_last_error_message()), MENOH_ERROR_MESSAGE_MAX_LENGTH - 1);
}

}  // namespace
}  // namespace menoh
