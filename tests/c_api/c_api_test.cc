#include <gmock/gmock.h>

#include <cstdio>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/os/process.h"
#include "sard/sard.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

#define OK(call) EXPECT_EQ(call, SARD_OK) << sard_last_error()
#define REFUSED(call, status, text) \
  EXPECT_EQ(call, status);          \
  EXPECT_THAT(sard_last_error(), HasSubstr(text))

// Receives a result, and frees it.
template <class T, void (*Free)(T*)>
class Held {
 public:
  Held() = default;
  Held(Held&& other) noexcept : pointer_(std::exchange(other.pointer_, nullptr)) {}
  ~Held() { Free(pointer_); }
  T** out() {
    Free(std::exchange(pointer_, nullptr));
    return &pointer_;
  }
  operator T*() const { return pointer_; }
  T* operator->() const { return pointer_; }

 private:
  T* pointer_ = nullptr;
};

using Model = Held<sard_model, sard_model_free>;
using Program = Held<sard_program, sard_program_free>;
using Session = Held<sard_session, sard_session_free>;
using Value = Held<sard_value, sard_value_free>;
using Type = Held<sard_type, sard_type_free>;
using Report = Held<sard_report, sard_report_free>;

constexpr const char* kDoubler =
    "g (float[n, 2] x) => (float[n, 2] y) { r = Relu(x) y = Add(r, r) }";

Model Parse(const std::string& graph = kDoubler, const sard_load_options* options = nullptr) {
  const std::string text = R"(<ir_version: 9, opset_import: ["": 18, "my": 1]>)" + graph;
  Model model;
  OK(sard_model_load_memory(text.data(), text.size(), options, model.out()));
  return model;
}

// The session outlives its program.
Session Start(const Model& model, const sard_program_options* options = nullptr) {
  Program program;
  Session session;
  OK(sard_program_create(model, options, program.out()));
  OK(sard_session_create(program, session.out()));
  return session;
}

Value View(std::vector<float>& elements) {
  const int64_t shape[] = {std::ssize(elements) / 2, 2};
  Value value;
  OK(sard_tensor_view(SARD_FLOAT32, shape, 2, elements.data(), elements.size() * 4, value.out()));
  return value;
}

std::vector<float> Elements(const Value& value) {
  void* data;
  size_t count;
  OK(sard_tensor_data(value, SARD_FLOAT32, &data, &count));
  return {static_cast<float*>(data), static_cast<float*>(data) + count};
}

Value Evaluate(const Session& session, const Value& x, const char* output = "y") {
  Value result;
  OK(sard_session_set_input(session, "x", x));
  OK(sard_session_run(session));
  OK(sard_session_output(session, output, result.out()));
  return result;
}

template <class Row>
std::vector<Row> Rows(const Report& report,
                      sard_status (*get)(const sard_report*, size_t, const Row**)) {
  size_t count;
  OK(sard_report_num_rows(report, &count));
  std::vector<Row> rows;
  const Row* row;
  while (get(report, rows.size(), &row) == SARD_OK) rows.push_back(*row);
  EXPECT_EQ(rows.size(), count);
  return rows;
}

std::string Describe(const Report& ports) {
  std::string text;
  for (const sard_port& port : Rows(ports, sard_report_port)) {
    text += std::string(port.type->text) + " " + port.name + "; ";
  }
  return text;
}

std::string Interface(const Model& model) {
  Report inputs, outputs;
  OK(sard_model_inputs(model, inputs.out()));
  OK(sard_model_outputs(model, outputs.out()));
  return Describe(inputs) + "=> " + Describe(outputs);
}

std::string Text(const Model& model) {
  char* text;
  OK(sard_model_to_text(model, &text));
  std::string copy = text ? text : "";
  sard_free(text);
  return copy;
}

TEST(CApiTest, ReadsInputsInPlaceAndKeepsOutputs) {
  std::vector<float> x = {-1, 2}, y(2);
  const Session session = Start(Parse());
  const Value first = Evaluate(session, View(x));
  x = {3, 4};
  OK(sard_session_attach_output(session, "y", View(y)));
  OK(sard_session_run(session));
  EXPECT_THAT(y, ElementsAre(6, 8));
  EXPECT_THAT(Elements(first), ElementsAre(0, 4));

  std::vector<float> longer = {1, 1, 1, 1};
  OK(sard_session_detach_output(session, "y"));
  const Value second = Evaluate(session, View(longer));
  const int64_t* shape;
  size_t rank;
  OK(sard_tensor_shape(second, &shape, &rank));
  EXPECT_THAT(std::vector(shape, shape + rank), ElementsAre(2, 2));
  EXPECT_THAT(y, ElementsAre(6, 8));

  OK(sard_session_clear_inputs(session));
  REFUSED(sard_session_run(session), SARD_INPUT_ERROR, "sard_session_run: input \"x\" is missing");
}

TEST(CApiTest, ProgramsTakeOptionsAndGiveTypes) {
  const char* const wanted = "r";
  const int64_t shape[] = {1, 2};
  const sard_input_shape input = {"x", shape, 2};
  const sard_program_options options = {.size = sizeof options,
                                        .backend = SARD_BACKEND_REFERENCE,
                                        .outputs = &wanted,
                                        .num_outputs = 1,
                                        .input_shapes = &input,
                                        .num_input_shapes = 1};
  Program program;
  Report report;
  OK(sard_program_create(Parse(), &options, program.out()));
  OK(sard_program_inputs(program, report.out()));
  EXPECT_EQ(Describe(report), "float[1, 2] x; ");
  OK(sard_program_outputs(program, report.out()));
  EXPECT_EQ(Describe(report), "float[1, 2] r; ");

  Type type;
  OK(sard_program_create(Parse(), nullptr, program.out()));
  OK(sard_program_type_of(program, "r", type.out()));
  ASSERT_EQ(type->rank, 2);
  EXPECT_EQ(type->kind, SARD_KIND_TENSOR);
  EXPECT_EQ(type->element_type, SARD_FLOAT32);
  EXPECT_THAT(std::vector(type->sizes, type->sizes + 2), ElementsAre(-1, 2));
  EXPECT_STREQ(type->dims[0], "n");

  std::vector<float> x = {-1, 2};
  const Session session = Start(Parse(), &options);
  EXPECT_THAT(Elements(Evaluate(session, View(x), "r")), ElementsAre(0, 2));
  OK(sard_session_profile(session, report.out()));
  const auto steps = Rows(report, sard_report_step);
  ASSERT_EQ(steps.size(), 1);
  EXPECT_STREQ(steps[0].op_type, "Relu");
  EXPECT_FALSE(steps[0].tuned);
  ASSERT_EQ(steps[0].num_nodes, 1);
  EXPECT_STREQ(steps[0].nodes[0], "r");
  const sard_port* port;
  REFUSED(sard_report_port(report, 0, &port), SARD_INPUT_ERROR, "rows of another kind");
}

TEST(CApiTest, AProfileHasTheStepsInsideALoop) {
  const sard_program_options options = {.size = sizeof options, .backend = SARD_BACKEND_REFERENCE};
  const Session session = Start(Parse(R"(g (float[1, 2] x) => (y) <int64 n = {3}> {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[1, 2] v) => (go, u) { u = Neg(v) }>
      })"),
                                &options);
  std::vector<float> x = {1, 2};
  Report report;
  OK(sard_session_set_input(session, "x", View(x)));
  OK(sard_session_profile(session, report.out()));
  const auto steps = Rows(report, sard_report_step);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].parent, -1);
  EXPECT_EQ(steps[1].parent, 0);
  EXPECT_STREQ(steps[1].subgraph, "body");
  EXPECT_EQ(steps[1].calls, 3);
}

TEST(CApiTest, StateIsCarriedReadSetAndReset) {
  const Model counter = Parse(
      "g (float[n, 2] x, float[n, 2] before) => (y, after) { after = Add(before, x) y = Neg(after) "
      "}");
  sard_state state = {.input = "before", .output = "after"};
  sard_program_options options = {.size = sizeof options, .state = &state, .num_state = 1};
  const Session session = Start(counter, &options);
  std::vector<float> x = {1, 2}, start = {10, 20};
  Evaluate(session, View(x));
  OK(sard_session_clear_inputs(session));
  REFUSED(sard_session_run(session), SARD_INPUT_ERROR, "\"x\" is missing");
  EXPECT_THAT(Elements(Evaluate(session, View(x))), ElementsAre(-2, -4));

  Value copy;
  OK(sard_session_copy_state(session, "before", copy.out()));
  OK(sard_session_set_input(session, "before", View(start)));
  start = {0, 0};
  EXPECT_THAT(Elements(Evaluate(session, View(x))), ElementsAre(-11, -22));
  OK(sard_session_reset_state(session));
  EXPECT_THAT(Elements(Evaluate(session, View(x))), ElementsAre(-1, -2));
  EXPECT_THAT(Elements(copy), ElementsAre(2, 4));

  Program program;
  REFUSED(sard_session_copy_state(session, "x", copy.out()), SARD_INPUT_ERROR, "no state \"x\"");
  state.output = nullptr;
  REFUSED(sard_program_create(counter, &options, program.out()), SARD_INPUT_ERROR,
          "output is NULL");
  options.size = offsetof(sard_program_options, state);  // As before there was state.
  OK(sard_program_create(counter, &options, program.out()));
}

TEST(CApiTest, ACacheIsCutBack) {
  const sard_state state = {.input = "past", .output = "all"};
  const sard_program_options options = {.size = sizeof options, .state = &state, .num_state = 1};
  const Session session = Start(Parse(R"(g (float[n, 2] x, float[m, 2] past) => (y, all) {
        all = Concat<axis = 0>(past, x) y = Neg(all)
      })"),
                                &options);
  std::vector<float> first = {1, 2, 3, 4}, next = {5, 6};
  Evaluate(session, View(first));
  REFUSED(sard_session_truncate_state(session, 3), SARD_INPUT_ERROR, "Give 0 to 2");
  OK(sard_session_truncate_state(session, 1));
  EXPECT_THAT(Elements(Evaluate(session, View(next))), ElementsAre(-1, -2, -5, -6));
}

TEST(CApiTest, OptionsOfOtherReleases) {
  const Model model = Parse();
  Program program;
  struct {
    sard_program_options known;
    int64_t added;
  } later = {{.size = sizeof later}, 0};
  OK(sard_program_create(model, &later.known, program.out()));
  later.added = 1;
  REFUSED(sard_program_create(model, &later.known, program.out()), SARD_UNSUPPORTED_ERROR,
          "upgrade");

  sard_program_options earlier = {.size = offsetof(sard_program_options, threads), .threads = -1};
  OK(sard_program_create(model, &earlier, program.out()));
  earlier.size = sizeof earlier;
  REFUSED(sard_program_create(model, &earlier, program.out()), SARD_INPUT_ERROR, "threads is -1");
  earlier.size = 0;
  REFUSED(sard_program_create(model, &earlier, program.out()), SARD_INPUT_ERROR, "sizeof");
}

TEST(CApiTest, StringsMayHoldZeros) {
  Value x;
  OK(sard_tensor_create(SARD_STRING, nullptr, 0, x.out()));
  OK(sard_tensor_set_string(x, 0, "a\0b", 3));
  const Value y = Evaluate(Start(Parse("g (string x) => (string y) { y = Identity(x) }")), x);
  const char* text;
  size_t size;
  OK(sard_tensor_string(y, 0, &text, &size));
  EXPECT_EQ(std::string(text, size), std::string("a\0b", 3));
  REFUSED(sard_tensor_string(y, 1, &text, &size), SARD_INPUT_ERROR, "index is 1");
  void* data;
  REFUSED(sard_tensor_data(y, SARD_STRING, &data, &size), SARD_INPUT_ERROR, "no flat memory");
}

TEST(CApiTest, Containers) {
  std::vector<float> a = {1, 2}, b = {3, 4};
  const Value first = View(a), second = View(b);
  sard_value* const items[] = {first, second};
  Value sequence, item, keys, map, optional;
  size_t count;
  OK(sard_sequence_create(SARD_FLOAT32, items, 2, sequence.out()));
  const Value y = Evaluate(
      Start(Parse("g (seq(float[1, 2]) x) => (seq(float[1, 2]) y) { y = SequenceErase(x) }")),
      sequence);
  OK(sard_value_num_items(y, &count));
  EXPECT_EQ(count, 1);
  OK(sard_value_item(y, 0, item.out()));
  EXPECT_THAT(Elements(item), ElementsAre(1, 2));
  REFUSED(sard_value_item(y, 1, item.out()), SARD_INPUT_ERROR, "number of items is 1");
  REFUSED(sard_value_num_items(first, &count), SARD_INPUT_ERROR, "no items");

  int64_t numbers[] = {7, 9};
  const int64_t two = 2;
  Type type;
  OK(sard_tensor_view(SARD_INT64, &two, 1, numbers, sizeof numbers, keys.out()));
  OK(sard_map_create(keys, items, 2, map.out()));
  OK(sard_value_type(map, type.out()));
  EXPECT_EQ(type->kind, SARD_KIND_MAP);
  EXPECT_EQ(type->item->element_type, SARD_FLOAT32);
  void* data;
  OK(sard_map_keys(map, item.out()));
  OK(sard_tensor_data(item, SARD_INT64, &data, &count));
  EXPECT_EQ(data, numbers);
  REFUSED(sard_map_create(keys, items, 1, map.out()), SARD_INPUT_ERROR, "2 keys but 1 values");
  sard_value* const mixed[] = {first, keys};
  EXPECT_EQ(sard_sequence_create(SARD_FLOAT32, mixed, 2, sequence.out()), SARD_INPUT_ERROR);

  const Session has =
      Start(Parse("g (optional(float[1, 2]) x) => (bool y) { y = OptionalHasElement(x) }"));
  for (const size_t held : {0, 1}) {
    OK(sard_optional_create(items, held, optional.out()));
    const Value answer = Evaluate(has, optional);
    OK(sard_tensor_data(answer, SARD_BOOL, &data, &count));
    EXPECT_EQ(*static_cast<bool*>(data), held == 1);
  }
}

TEST(CApiTest, RefusesBadTensors) {
  float memory[3];
  const int64_t two = 2, negative = -1, huge = int64_t{1} << 50;
  Value value;
  REFUSED(sard_tensor_view(SARD_FLOAT32, &two, 1, memory, 4, value.out()), SARD_INPUT_ERROR,
          "float[2] takes 8 bytes");
  REFUSED(
      sard_tensor_view(SARD_FLOAT32, &two, 1, reinterpret_cast<char*>(memory) + 1, 8, value.out()),
      SARD_INPUT_ERROR, "multiple of 4");
  REFUSED(sard_tensor_view(SARD_FLOAT32, &two, 1, nullptr, 8, value.out()), SARD_INPUT_ERROR,
          "data is NULL");
  REFUSED(sard_tensor_create(99, &two, 1, value.out()), SARD_INPUT_ERROR, "element types");
  REFUSED(sard_tensor_create(SARD_INT8, &negative, 1, value.out()), SARD_INPUT_ERROR, "is -1");
  EXPECT_EQ(sard_tensor_create(SARD_INT8, &huge, 1, value.out()), SARD_LIMIT_ERROR);
  OK(sard_tensor_create(SARD_INT8, &two, 1, value.out()));
  void* data;
  size_t count;
  REFUSED(sard_tensor_data(value, SARD_FLOAT32, &data, &count), SARD_INPUT_ERROR,
          "holds int8, not float");
}

TEST(CApiTest, RefusesNullAndClearsResults) {
  const Model model = Parse();
  const Session session = Start(model);
  sard_model* result = model;
  REFUSED(sard_model_load(nullptr, nullptr, &result), SARD_INPUT_ERROR, "path is NULL");
  EXPECT_EQ(result, nullptr);

  Program program;
  Session other;
  Report report;
  Value value;
  Type type;
  bool flag;
  size_t count;
  const char* const no_name = nullptr;
  const sard_status statuses[] = {
      sard_model_copy(model, nullptr),
      sard_model_copy(nullptr, &result),
      sard_model_load_memory(nullptr, 1, nullptr, &result),
      sard_model_save(nullptr, "a", nullptr),
      sard_model_check(nullptr, nullptr, &flag, report.out()),
      sard_model_infer_shapes(nullptr, nullptr),
      sard_model_type_of(model, nullptr, nullptr, type.out()),
      sard_model_cost(nullptr, nullptr, report.out()),
      sard_model_diff(model, nullptr, report.out()),
      sard_model_verify(model, nullptr, nullptr, &flag, report.out()),
      sard_model_verify_backends(nullptr, nullptr, &flag, report.out()),
      sard_model_inline(nullptr, nullptr),
      sard_model_convert(model, nullptr, 17),
      sard_model_optimize(nullptr, nullptr),
      sard_model_add_outputs(model, &no_name, 1),
      sard_model_rename(model, nullptr, 1),
      sard_model_set_batch_size(model, nullptr),
      sard_model_join(nullptr, model, nullptr, &result),
      sard_program_create(nullptr, nullptr, program.out()),
      sard_program_inputs(nullptr, report.out()),
      sard_session_create(nullptr, other.out()),
      sard_session_set_input(session, "x", nullptr),
      sard_session_attach_output(session, "y", nullptr),
      sard_session_run(nullptr),
      sard_session_copy_state(session, nullptr, value.out()),
      sard_session_reset_state(nullptr),
      sard_session_truncate_state(nullptr, 0),
      sard_session_output(session, nullptr, value.out()),
      sard_value_type(nullptr, type.out()),
      sard_report_num_rows(nullptr, &count),
  };
  EXPECT_THAT(statuses, ::testing::Each(SARD_INPUT_ERROR));
}

TEST(CApiTest, EachKindOfFailureHasItsStatus) {
  Model model;
  Program program;
  EXPECT_EQ(sard_model_load("missing.onnx", nullptr, model.out()), SARD_FILE_ERROR);
  EXPECT_EQ(sard_model_load_memory("\xff\xff", 2, nullptr, model.out()), SARD_FORMAT_ERROR);
  EXPECT_EQ(sard_program_create(Parse("g (float x) => (float y) { y = Relu(z) }"), nullptr,
                                program.out()),
            SARD_MODEL_ERROR);
  const sard_infer_options strict = {.size = sizeof strict, .flags = SARD_INFER_STRICT};
  EXPECT_EQ(sard_model_infer_shapes(
                Parse("g (float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }"), &strict),
            SARD_SHAPE_ERROR);
  EXPECT_EQ(sard_program_create(Parse("g (float x) => (float y) { y = my.Op(x) }"), nullptr,
                                program.out()),
            SARD_UNSUPPORTED_ERROR);

  std::vector<float> x(2000);
  const Session gather =
      Start(Parse("g (float[n, 2] x) => (float[2] y) <int64 i = {5000}> { y = Gather(x, i) }"));
  OK(sard_session_set_input(gather, "x", View(x)));
  EXPECT_EQ(sard_session_run(gather), SARD_RUN_ERROR);
  const sard_load_options small = {.size = sizeof small, .max_memory = 1000};
  const Session limited = Start(Parse(kDoubler, &small));
  OK(sard_session_set_input(limited, "x", View(x)));
  EXPECT_EQ(sard_session_run(limited), SARD_LIMIT_ERROR);
}

TEST(CApiTest, ATokenStopsCompilingAndRunning) {
  Held<sard_cancel_token, sard_cancel_token_free> token;
  OK(sard_cancel_token_create(3600, token.out()));
  const sard_program_options options = {.size = sizeof options, .cancel_token = token};
  const Session session = Start(Parse(), &options);
  std::vector<float> x = {-1, 2};
  OK(sard_session_set_input(session, "x", View(x)));
  OK(sard_session_run_until(session, token));

  OK(sard_cancel_token_cancel(token));
  REFUSED(sard_session_run_until(session, token), SARD_CANCELLED_ERROR, "cancelled");
  Program program;
  REFUSED(sard_program_create(Parse(), &options, program.out()), SARD_CANCELLED_ERROR, "cancelled");
  OK(sard_cancel_token_create(0, token.out()));
  REFUSED(sard_session_run_until(session, token), SARD_CANCELLED_ERROR, "deadline");
  OK(sard_session_release_memory(session));
  EXPECT_THAT(Elements(Evaluate(session, View(x))), ElementsAre(0, 4));
}

TEST(CApiTest, ACopyOutlivesItsFile) {
  const std::string path =
      testing::TempDir() + "copied" + std::to_string(sard::os::ProcessId()) + ".onnx";
  OK(sard_model_save(Parse("g (float[n, 2] x) => (y) <float[2] w = {3, 4}> { y = Mul(x, w) }"),
                     path.c_str(), nullptr));
  const sard_load_options options = {.size = sizeof options, .flags = SARD_LOAD_COPY};
  Model model;
  OK(sard_model_load(path.c_str(), &options, model.out()));
  std::filesystem::resize_file(path, 0);
  std::vector<float> x = {1, 2};
  EXPECT_THAT(Elements(Evaluate(Start(model), View(x))), ElementsAre(3, 8));
  std::remove(path.c_str());
}

TEST(CApiTest, EachThreadHasItsOwnMessage) {
  REFUSED(sard_session_run(nullptr), SARD_INPUT_ERROR, "session is NULL");
  std::thread([] {
    EXPECT_STREQ(sard_last_error(), "");
    REFUSED(sard_model_optimize(nullptr, nullptr), SARD_INPUT_ERROR, "model is NULL");
  }).join();
  EXPECT_THAT(sard_last_error(), HasSubstr("session is NULL"));
}

TEST(CApiTest, SavesAndSerializes) {
  const Model model = Parse();
  const std::string path = ::testing::TempDir() + "sard_c_api.onnx";
  Model loaded;
  OK(sard_model_save(model, path.c_str(), nullptr));
  OK(sard_model_load(path.c_str(), nullptr, loaded.out()));
  std::remove(path.c_str());
  EXPECT_EQ(Text(loaded), Text(model));

  void* data;
  size_t size;
  OK(sard_model_serialize(model, &data, &size));
  OK(sard_model_load_memory(data, size, nullptr, loaded.out()));
  sard_free(data);
  EXPECT_EQ(Text(loaded), Text(model));
}

TEST(CApiTest, ChecksInfersAndCounts) {
  const Model custom = Parse("g (float x) => (float y) { y = my.Op(x) }");
  const sard_check_options demanding = {sizeof demanding, SARD_CHECK_REQUIRE_SCHEMAS};
  bool valid;
  Report report;
  OK(sard_model_check(custom, nullptr, &valid, report.out()));
  EXPECT_TRUE(valid);
  OK(sard_model_check(custom, &demanding, &valid, report.out()));
  EXPECT_FALSE(valid);
  const sard_finding finding = Rows(report, sard_report_finding).at(0);
  EXPECT_TRUE(finding.is_error);
  EXPECT_THAT(finding.place, HasSubstr("Op"));

  const Model model = Parse();
  const sard_dim n = {"n", 3};
  const sard_infer_options fixed = {.size = sizeof fixed, .dims = &n, .num_dims = 1};
  Type type;
  OK(sard_model_type_of(model, "r", &fixed, type.out()));
  EXPECT_STREQ(type->text, "float[3, 2]");
  OK(sard_model_cost(model, nullptr, report.out()));
  EXPECT_EQ(Rows(report, sard_report_cost).at(0).flops, -1);
  EXPECT_STREQ(Rows(report, sard_report_cost).at(0).flops_formula, "4*n");
  OK(sard_model_cost(model, &fixed, report.out()));
  EXPECT_EQ(Rows(report, sard_report_cost).at(0).flops, 12);
  EXPECT_STREQ(Rows(report, sard_report_cost).at(2).op_type, "Add");
  OK(sard_model_infer_shapes(model, &fixed));
  EXPECT_EQ(Interface(model), "float[3, 2] x; => float[3, 2] y; ");
}

TEST(CApiTest, RewritesKeepTheAnswers) {
  const Model original = Parse(R"(g (float[n, 2] x) => (float[n, 2] y) { y = my.F(x) }
      <domain: "my", opset_import: ["": 18]> F (a) => (b) { c = Identity(a) b = Relu(c) })");
  Model model;
  OK(sard_model_copy(original, model.out()));
  OK(sard_model_inline(model, nullptr));
  OK(sard_model_optimize(model, nullptr));
  OK(sard_model_convert(model, "", 13));
  for (const char* gone : {"my.F", "Identity", "18"})
    EXPECT_THAT(Text(model), ::testing::Not(HasSubstr(gone)));
  bool agrees;
  Report report;
  OK(sard_model_verify(original, model, nullptr, &agrees, report.out()));
  EXPECT_TRUE(agrees);
  OK(sard_model_verify_backends(model, nullptr, &agrees, report.out()));
  EXPECT_TRUE(agrees);
  OK(sard_model_diff(original, model, report.out()));
  EXPECT_STREQ(Rows(report, sard_report_difference).at(0).kind, "header");

  std::vector<float> x = {1, 3};
  const Value given = View(x);
  const sard_input input = {"x", given};
  const sard_verify_options options = {.size = sizeof options, .inputs = &input, .num_inputs = 1};
  OK(sard_model_verify(model, Parse(), &options, &agrees, report.out()));
  EXPECT_FALSE(agrees);
  EXPECT_EQ(Rows(report, sard_report_comparison).at(0).error, 3);
}

TEST(CApiTest, FreezesWeights) {
  const Model model =
      Parse("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Mul(x, w) }");
  OK(sard_model_freeze_weights(model));
  EXPECT_THAT(Text(model), HasSubstr("(float[2] x) =>"));
}

TEST(CApiTest, Edits) {
  const Model model = Parse();
  const char *const r = "r", *const y = "y";
  OK(sard_model_add_outputs(model, &r, 1));
  OK(sard_model_drop_outputs(model, &y, 1));
  const sard_name_pair renames[] = {{"r", "z"}, {"r", "w"}};
  REFUSED(sard_model_rename(model, renames, 2), SARD_INPUT_ERROR, "\"r\" is given twice");
  OK(sard_model_rename(model, renames, 1));
  const sard_dim n = {"n", 3};
  OK(sard_model_fix_dims(model, &n, 1));
  EXPECT_EQ(Interface(model), "float[3, 2] x; => float[3, 2] z; ");
  const char* const dims[] = {"5", "width"};
  const sard_input_dims input = {"x", dims, 2};
  OK(sard_model_set_input_shapes(model, &input, 1));
  EXPECT_EQ(Interface(model), "float[5, width] x; => float[5, width] z; ");
  REFUSED(sard_model_set_batch_size(model, "-1"), SARD_INPUT_ERROR, "not a size");
  OK(sard_model_set_batch_size(model, "b"));
  EXPECT_EQ(Interface(model), "float[b, width] x; => float[b, width] z; ");
  OK(sard_model_set_metadata(model, "source", "a test"));
  EXPECT_THAT(Text(model), HasSubstr("a test"));

  const Model tail = Parse();
  OK(sard_model_extract(tail, &r, 1, nullptr, 0));
  const sard_name_pair connection = {"y", "r"};
  const sard_join_options options = {sizeof options, &connection, 1, "next_"};
  Model joined;
  OK(sard_model_join(Parse(), tail, &options, joined.out()));
  std::vector<float> x = {-1, 2};
  EXPECT_THAT(Elements(Evaluate(Start(joined), View(x), "next_y")), ElementsAre(0, 8));
}

}  // namespace
