#include <filesystem>
#include <fstream>
#include <random>

#include "client.h"
#include "menoh/version.h"
#include "sard/registry.h"

namespace menoh {
namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

TEST(MenohTest, ConstantsAreTrue) {
  EXPECT_EQ(MENOH_VERSION_STRING, std::to_string(MENOH_MAJOR_VERSION) + "." +
                                      std::to_string(MENOH_MINOR_VERSION) + "." +
                                      std::to_string(MENOH_PATCH_VERSION));
  EXPECT_EQ(sard::Registry::Global().NewestOpset(), MENOH_SUPPORTED_ONNX_OPSET_VERSION);
  Dims sizes(7);
  for (int dtype = 0; dtype < 7; ++dtype) EXPECT_EQ(menoh_dtype_size(dtype, &sizes[dtype]), 0);
  EXPECT_EQ(sizes, Dims({4, 2, 8, 1, 2, 4, 8}));
}

TEST(MenohTest, TheCallsOfVersionOneWork) {
  menoh_model_data_handle data;
  menoh_variable_profile_table_builder_handle profiles;
  menoh_variable_profile_table_handle table;
  menoh_model_builder_handle builder;
  menoh_model_handle model;
  ASSERT_EQ(menoh_make_model_data_from_onnx(kDigits, &data), 0);
  ASSERT_EQ(menoh_make_variable_profile_table_builder(&profiles), 0);
  ASSERT_EQ(menoh_variable_profile_table_builder_add_input_profile_dims_4(
                profiles, "image", menoh_dtype_float, 3, 1, 8, 8),
            0);
  ASSERT_EQ(menoh_variable_profile_table_builder_add_input_profile_dims_2(profiles, "logits",
                                                                          menoh_dtype_float, 2, 4),
            0);
  for (const char* name : {"edges", "probabilities"}) {
    ASSERT_EQ(
        menoh_variable_profile_table_builder_add_output_profile(profiles, name, menoh_dtype_int8),
        0);
  }
  ASSERT_EQ(menoh_build_variable_profile_table(profiles, data, &table), 0);
  menoh_delete_variable_profile_table_builder(profiles);
  int32_t value = -1;
  EXPECT_EQ(menoh_variable_profile_table_get_dtype(table, "edges", &value), 0);
  EXPECT_EQ(value, menoh_dtype_float);
  EXPECT_EQ(menoh_variable_profile_table_get_dims_size(table, "edges", &value), 0);
  EXPECT_EQ(value, 4);
  EXPECT_EQ(menoh_variable_profile_table_get_dims_at(table, "edges", 0, &value), 0);
  EXPECT_EQ(value, 3);

  ASSERT_EQ(menoh_model_data_optimize(data, table), 0);
  ASSERT_EQ(menoh_make_model_builder(table, &builder), 0);
  menoh_delete_variable_profile_table(table);
  Floats probabilities(8);
  ASSERT_EQ(
      menoh_model_builder_attach_external_buffer(builder, "probabilities", probabilities.data()),
      0);
  ASSERT_EQ(menoh_build_model(builder, data, "mkldnn", "", &model), 0);
  menoh_delete_model_builder(builder);
  menoh_delete_model_data(data);
  EXPECT_EQ(menoh_model_get_variable_dims_size(model, "probabilities", &value), 0);
  EXPECT_EQ(value, 2);
  EXPECT_EQ(menoh_model_get_variable_dims_at(model, "probabilities", 1, &value), 0);
  EXPECT_EQ(value, 4);
  EXPECT_EQ(menoh_model_run(model), 0);
  EXPECT_THAT(probabilities, Pointwise(FloatNear(1e-6), Floats(8, 0.25)));
  menoh_delete_model(model);
}

TEST(MenohTest, BuffersAreUsedInPlaceAndNeverMove) {
  const model_data data = FromText("h = Relu(x) y = Add(h, h)");
  model_builder builder(Table(data, {{"x", {1, 2}}}, {"h", "y", "x"}));
  Floats x = {-1, 2}, y(2);
  builder.attach_external_buffer("x", x.data());
  builder.attach_external_buffer("y", y.data());
  builder.attach_external_buffer("unused", y.data());
  model built = builder.build_model(data, "mkldnn");
  const void* h = built.get_variable("h").buffer_handle;
  built.run();
  EXPECT_EQ(y, Floats({0, 4}));
  x[0] = 3;
  built.run();
  EXPECT_EQ(y, Floats({6, 4}));
  EXPECT_EQ(Read(built, "h"), Floats({3, 2}));
  EXPECT_EQ(built.get_variable("h").buffer_handle, h);
  EXPECT_EQ(built.get_variable("x").buffer_handle, x.data());
  EXPECT_EQ(built.get_variable("y").buffer_handle, y.data());
}

TEST(MenohTest, LoadingCopies) {
  const auto read = [](const char* path) {
    std::ifstream file(path, std::ios::binary);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  const auto classify = [](const model_data& data) {
    model built = Build(data, {{"image", {1, 1, 8, 8}}}, {"logits"});
    built.run();
    return Read(built, "logits");
  };
  const Floats expected = classify(make_model_data_from_onnx(kDigits));
  std::string bytes = read(kDigits);
  const std::string path =
      testing::TempDir() + "menoh_" + std::to_string(std::random_device()()) + ".onnx";
  std::ofstream(path, std::ios::binary) << bytes;
  const model_data from_memory = FromBytes(bytes), from_file = make_model_data_from_onnx(path);
  std::fill(bytes.begin(), bytes.end(), 0);
  std::ofstream(path, std::ios::binary) << bytes;
  EXPECT_EQ(classify(from_memory), expected);
  EXPECT_EQ(classify(from_file), expected);
  std::filesystem::remove(path);
}

TEST(MenohTest, TheTableHasEveryVariable) {
  const auto table =
      Table(make_model_data_from_onnx(kDigits), {{"image", {5, 1, 8, 8}}}, {"edges"});
  EXPECT_EQ(table.get_variable_profile("image").dims, Dims({5, 1, 8, 8}));
  EXPECT_EQ(table.get_variable_profile("logits").dims, Dims({5, 10}));
  EXPECT_EQ(table.get_variable_profile("dense_bias").dims, Dims({10}));
}

TEST(MenohTest, EveryDtypeRuns) {
  const model_data data = FromText("y = Cast<to = 1>(x)");
  for (int dtype = 0; dtype < 7; ++dtype) {
    model built =
        model_builder(Table(data, {{"x", {}}}, {"y"}, dtype_t(dtype))).build_model(data, "mkldnn");
    built.run();
    EXPECT_EQ(built.get_variable("x").dtype, dtype_t(dtype));
    EXPECT_EQ(Read(built, "y"), Floats({0}));
  }
}

TEST(MenohTest, OptimizeDropsUnneededNodes) {
  model_data data = FromText("y = Neg(x) z = Abs(y) w = NoSuchOperator(z)");
  EXPECT_NO_THROW(Table(data, {{"x", {1}}}, {"z"}));
  data.optimize(Table(data, {{"x", {1}}}));
  EXPECT_EQ(Evaluate(data, {1}, {2}), Floats({-2}));
  EXPECT_THROW(Table(data, {{"x", {1}}}, {"z"}), error);
}

TEST(MenohTest, AModelWithNoOutputsRuns) {
  model built = Build(FromText("y = Neg(x)"), {{"x", {2}}}, {});
  built.run();
  EXPECT_EQ(Read(built, "x"), Floats({0, 0}));
}

TEST(MenohTest, FcAndGemmFlatten) {
  for (const std::string op_type : {"FC", "Gemm"}) {
    Floats w = {1, 2, 3, 4, 0, 0, 0, 1}, b = {10, 20};
    model_data data;
    data.add_parameter("w", dtype_t::float_, op_type == "FC" ? Dims{2, 1, 2, 2} : Dims{2, 4},
                       w.data());
    data.add_parameter("b", dtype_t::float_, {2}, b.data());
    AddNode(data, op_type, {"x", "w", "b"});
    data.add_attribute_int_to_current_node(op_type == "FC" ? "axis" : "transB", 1);
    b[1] = 30;  // Parameters are read when the model is built, and no later.
    model built = Build(data, {{"x", {2, 1, 2, 2}}});
    data.reset();
    std::fill(w.begin(), w.end(), 0);
    EXPECT_EQ(Evaluate(built, {1, 1, 1, 1, 0, 1, 0, 2}), Floats({20, 31, 20, 32})) << op_type;
  }
}

TEST(MenohTest, ABatchSizeInTheReshapeBeforeAGemmGivesWay) {
  for (const std::string target : {"1, 2", "1, -1", "-1, 2"}) {
    const model_data data = FromText("s = Constant<value_ints = [" + target +
                                     "]>() w = Constant<value = float[2, 1] {1, 10}>() r = "
                                     "Reshape(x, s) d = Dropout(r) y = Gemm(d, w)");
    EXPECT_EQ(Evaluate(data, {2, 2, 1}, {1, 2, 3, 4}), Floats({21, 43})) << target;
    if (target == "-1, 2") {
      EXPECT_EQ(Evaluate(data, {1, 4}, {1, 2, 3, 4}), Floats({21, 43}));
    }
  }
}

TEST(MenohTest, OldOpsetsNeverTrainAndBroadcastTheBias) {
  const model_data data = FromText(R"(
      w = Constant<value = float[1, 1] {2}>()
      b = Constant<value = float[1] {1}>()
      d = Dropout<ratio = 0.9>(x)
      y = Gemm(d, w, b))",
                                   6);
  EXPECT_EQ(Evaluate(data, {2, 1}, {1, 2}), Floats({3, 5}));
}

TEST(MenohTest, LocalFunctionsRun) {
  const model_data data = FromBytes(R"(
      <ir_version: 8, opset_import: ["": 17, "mine": 1]>
      g (float[7] x) => (float[7] y) { y = mine.Twice(x) }
      <domain: "mine", opset_import: ["": 17]>
      Twice (a) => (b) { b = Add(a, a) })");
  EXPECT_EQ(Evaluate(data, {2}, {1, 2}), Floats({2, 4}));
}

TEST(MenohTest, SoftmaxFlattensUnlessTheFileSaysOtherwise) {
  model_data data;
  AddNode(data, "Softmax", {"x"});
  EXPECT_THAT(Evaluate(data, {1, 2, 2}, Floats(4)), Pointwise(FloatNear(1e-6), Floats(4, 0.25)));
  EXPECT_THAT(Evaluate(FromText("y = Softmax(x)", 13), {1, 2, 2}, Floats(4)),
              Pointwise(FloatNear(1e-6), Floats(4, 0.5)));
}

TEST(MenohTest, NodesComeInAnyOrderWithAttributesOfEachType) {
  model_data data;
  AddNode(data, "LeakyRelu", {"wide"});
  data.add_attribute_float_to_current_node("alpha", 0.5);
  data.add_attribute_ints_to_current_node("consumed_inputs", {0});
  AddNode(data, "Transpose", {"x"}, "turned");
  data.add_attribute_ints_to_current_node("perm", {1, 0});
  AddNode(data, "Concat", {"turned", "turned"}, "wide");
  data.add_attribute_int_to_current_node("axis", 1);
  EXPECT_EQ(Evaluate(data, {1, 2}, {-2, 4}), Floats({-1, -1, 4, 4}));

  model_data old = FromText("h = Neg(x)", 7);
  AddNode(old, "Upsample", {"h"});
  old.add_attribute_floats_to_current_node("scales", {1, 2});
  EXPECT_EQ(Evaluate(old, {1, 2}, {1, 2}), Floats({-1, -1, -2, -2}));
}

TEST(MenohTest, AnInputThatIsAParameterStartsWithItsValues) {
  Floats x = {1, 2};
  model_data data;
  data.add_parameter("x", dtype_t::float_, {2}, x.data());
  AddNode(data, "Neg", {"x"});
  model built = Build(data, {{"x", {2}}});
  EXPECT_EQ(Evaluate(built, {}), Floats({-1, -2}));
  EXPECT_EQ(Evaluate(built, {5}), Floats({-5, -2}));
}

TEST(MenohTest, SubgraphsReadOuterVariables) {
  const model_data data = FromText(R"(
      y = If<then_branch = a () => (float[1] p) { p = Neg(h) },
             else_branch = b () => (float[1] q) { q = Abs(h) }>(c)
      c = Cast<to = 9>(x)
      h = Add(x, x))");
  EXPECT_EQ(Evaluate(data, {1}, {3}), Floats({-6}));
}

TEST(MenohTest, EveryBackEndRunsAndLogs) {
  const model_data data = FromText("y = Neg(x)");
  model_builder builder(Table(data, {{"x", {1}}}));
  const char* config =
      R"({"cpu_id": 0, "backends": [{"type": "generic"}], "log_output": "stdout"})";
  for (const std::string name : {"mkldnn", "mkldnn_with_generic_fallback", "composite_backend"}) {
    testing::internal::CaptureStdout();
    model built = builder.build_model(data, name, config);
    EXPECT_EQ(testing::internal::GetCapturedStdout().ends_with("Neg\n"), name != "mkldnn");
    EXPECT_EQ(Evaluate(built, {1}), Floats({-1}));
  }

  const auto home = std::filesystem::current_path();
  std::filesystem::current_path(testing::TempDir());
  builder.build_model(data, "composite_backend", R"({"log_output": "file"})");
  std::ifstream log("composite_backend_log.txt");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(log), {}), HasSubstr("Neg"));
  log.close();
  std::filesystem::remove("composite_backend_log.txt");
  std::filesystem::current_path(home);
}

}  // namespace
}  // namespace menoh
