// The C API, for C99 and later. docs/c.md introduces it, and the C++ header of each job has the
// details.
//
// - A function that fails returns its cause as a status, and sets its results to NULL or 0.
// - NULL is refused, except for options, for an array of no items, and by the functions that free.
// - A result that is not const is yours to free. Handles may be freed in any order.
// - Any number of threads may pass one handle as const. Other calls need it for themselves.
// - Options start with their own size, and 0 or NULL in any other field asks for the default:
//   `sard_program_options options = {.size = sizeof options, .threads = 2};`
// - Later releases may add fields to the end of options, and of the structs that sard allocates.
#ifndef SARD_SARD_H_
#define SARD_SARD_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sard/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t sard_status;
enum {
  SARD_OK = 0,
  SARD_FILE_ERROR = 1,         // A file cannot be opened, read or written.
  SARD_FORMAT_ERROR = 2,       // Bytes or text are not in the format that was expected.
  SARD_MODEL_ERROR = 3,        // The model breaks a rule of ONNX.
  SARD_SHAPE_ERROR = 4,        // Types or shapes do not fit together.
  SARD_UNSUPPORTED_ERROR = 5,  // The request is valid, but sard cannot do it.
  SARD_INPUT_ERROR = 6,        // The caller passed a wrong name, option or value, or NULL.
  SARD_LIMIT_ERROR = 7,        // A limit would be exceeded, or memory ran out.
  SARD_RUN_ERROR = 8,          // The data made a run fail, as with an index out of range.
  SARD_INTERNAL_ERROR = 9,     // A fault in sard or in a custom operator.
  SARD_CANCELLED_ERROR = 10    // The caller cancelled the work, or its deadline passed.
};

// The message of this thread's latest failure, or "". It lasts until the thread's next failure.
SARD_API const char* sard_last_error(void);
// Such as "0.1.0".
SARD_API const char* sard_version(void);
// For the bytes of sard_model_serialize and sard_model_to_text.
SARD_API void sard_free(void* bytes);

typedef struct sard_value sard_value;
typedef struct sard_model sard_model;
typedef struct sard_program sard_program;
typedef struct sard_session sard_session;
typedef struct sard_report sard_report;
typedef struct sard_cancel_token sard_cancel_token;

// ---- Types

// The numbers are those of ONNX's TensorProto.DataType.
typedef int32_t sard_element_type;
enum {
  SARD_UNDEFINED = 0,
  SARD_FLOAT32 = 1,
  SARD_UINT8 = 2,
  SARD_INT8 = 3,
  SARD_UINT16 = 4,
  SARD_INT16 = 5,
  SARD_INT32 = 6,
  SARD_INT64 = 7,
  SARD_STRING = 8,
  SARD_BOOL = 9,
  SARD_FLOAT16 = 10,
  SARD_FLOAT64 = 11,
  SARD_UINT32 = 12,
  SARD_UINT64 = 13,
  SARD_COMPLEX64 = 14,
  SARD_COMPLEX128 = 15,
  SARD_BFLOAT16 = 16,
  SARD_FLOAT8E4M3FN = 17,
  SARD_FLOAT8E4M3FNUZ = 18,
  SARD_FLOAT8E5M2 = 19,
  SARD_FLOAT8E5M2FNUZ = 20,
  SARD_UINT4 = 21,
  SARD_INT4 = 22,
  SARD_FLOAT4E2M1 = 23,
  SARD_FLOAT8E8M0 = 24,
  SARD_UINT2 = 25,
  SARD_INT2 = 26,
  SARD_FLOAT6E2M3 = 27,
  SARD_FLOAT6E3M2 = 28
};

typedef int32_t sard_kind;
enum {
  SARD_KIND_UNKNOWN = 0,
  SARD_KIND_TENSOR = 1,
  SARD_KIND_SPARSE_TENSOR = 2,
  SARD_KIND_SEQUENCE = 3,
  SARD_KIND_MAP = 4,
  SARD_KIND_OPTIONAL = 5,
  SARD_KIND_OPAQUE = 6
};

// What is known of a value before a run.
typedef struct sard_type {
  const char* text;  // Such as "float[batch, 10]".
  sard_kind kind;
  sard_element_type element_type;  // For a map, that of the keys.
  int64_t rank;                    // -1 if it is unknown.
  const int64_t* sizes;            // For each axis: a number, or -1 if it is open.
  const char* const* dims;         // For each axis: text such as "10", "2*batch" or "?".
  const struct sard_type* item;    // The type inside a sequence, map or optional, or else NULL.
} sard_type;

SARD_API void sard_type_free(sard_type* type);

// A size for a named dimension.
typedef struct sard_dim {
  const char* name;
  int64_t size;
} sard_dim;

// ---- Values. Tensors are dense and row-major, and an element of 4 or 2 bits takes a byte.

// A tensor of zeros, or of empty strings.
SARD_API sard_status sard_tensor_create(sard_element_type type, const int64_t* shape, size_t rank,
                                        sard_value** tensor);
// A tensor that uses your memory in place, so keep that alive while any value or session has the
// tensor. `byte_size` must fit the shape exactly. Strings cannot be viewed.
SARD_API sard_status sard_tensor_view(sard_element_type type, const int64_t* shape, size_t rank,
                                      void* data, size_t byte_size, sard_value** tensor);
// `shape` and `data` last as long as the handle. sard_tensor_data fails unless `type` is right.
SARD_API sard_status sard_tensor_shape(const sard_value* tensor, const int64_t** shape,
                                       size_t* rank);
SARD_API sard_status sard_tensor_data(const sard_value* tensor, sard_element_type type, void** data,
                                      size_t* num_elements);
// `text` has a zero after its `size` bytes, and lasts until the element changes or is freed.
SARD_API sard_status sard_tensor_string(const sard_value* tensor, size_t index, const char** text,
                                        size_t* size);
SARD_API sard_status sard_tensor_set_string(sard_value* tensor, size_t index, const char* text,
                                            size_t size);

// Containers share the elements of their items. `type` says what an empty sequence would hold.
SARD_API sard_status sard_sequence_create(sard_element_type type, sard_value* const* items,
                                          size_t num_items, sard_value** sequence);
// `keys` is a vector of integers or strings, with one key for each item.
SARD_API sard_status sard_map_create(const sard_value* keys, sard_value* const* items,
                                     size_t num_items, sard_value** map);
SARD_API sard_status sard_map_keys(const sard_value* map, sard_value** keys);
// `num_items` is 0 or 1.
SARD_API sard_status sard_optional_create(sard_value* const* items, size_t num_items,
                                          sard_value** optional);
// These read the items of a sequence, map or optional.
SARD_API sard_status sard_value_num_items(const sard_value* value, size_t* num_items);
SARD_API sard_status sard_value_item(const sard_value* value, size_t index, sard_value** item);

SARD_API sard_status sard_value_type(const sard_value* value, sard_type** type);
SARD_API void sard_value_free(sard_value* value);

// ---- Reports: lists of rows of one kind. A row lasts as long as its report.

typedef struct sard_port {
  const char* name;
  const sard_type* type;
} sard_port;

// Its seconds, FLOPs and bytes are sums over its calls, without those of the steps inside it.
typedef struct sard_step {
  const char* name;
  const char* op_type;
  const char* kernel;
  const sard_type* output_type;
  double start_seconds;  // From the start of the run to its first call.
  double seconds;
  double flops;
  double bytes;  // Of its inputs and outputs.
  bool tuned;    // False for a reference kernel.
  // The first outputs of the model's nodes that it stands for: several, if they were fused.
  const char* const* nodes;
  size_t num_nodes;
  // For a step inside an If, a Loop or a Scan: that step's row, and the attribute that holds the
  // subgraph, such as "body". Otherwise -1 and "".
  int64_t parent;
  const char* subgraph;
  int64_t calls;  // How often it ran.
} sard_step;

typedef struct sard_finding {
  bool is_error;  // Otherwise it is a warning.
  sard_status kind;
  const char* place;  // Empty for the model itself.
  const char* message;
} sard_finding;

typedef struct sard_difference {
  const char* kind;  // "header", "interface", "structure", "attribute" or "weight".
  const char* place;
  const char* first;  // What each model has there. Empty if it has nothing.
  const char* second;
} sard_difference;

typedef struct sard_comparison {
  const char* name;
  const char* node;    // The node that makes the value. Empty if none does.
  const char* detail;  // Where the error is. Empty if there is none.
  double error;        // The largest. Infinite if types, shapes, strings or NaNs differ.
  double scale;        // The largest finite magnitude in the first run's value.
  bool agrees;
} sard_comparison;

// A count is -1 if it depends on an open size, on data or on an unknown operator.
typedef struct sard_cost {
  const char* name;
  const char* op_type;
  int64_t parameters;
  int64_t parameter_bytes;
  int64_t flops;
  int64_t bytes_read;
  int64_t bytes_written;
  const char* flops_formula;  // Such as "640*batch".
} sard_cost;

SARD_API sard_status sard_report_num_rows(const sard_report* report, size_t* num_rows);
SARD_API sard_status sard_report_port(const sard_report* report, size_t index,
                                      const sard_port** row);
SARD_API sard_status sard_report_step(const sard_report* report, size_t index,
                                      const sard_step** row);
SARD_API sard_status sard_report_finding(const sard_report* report, size_t index,
                                         const sard_finding** row);
SARD_API sard_status sard_report_difference(const sard_report* report, size_t index,
                                            const sard_difference** row);
SARD_API sard_status sard_report_comparison(const sard_report* report, size_t index,
                                            const sard_comparison** row);
SARD_API sard_status sard_report_cost(const sard_report* report, size_t index,
                                      const sard_cost** row);
SARD_API void sard_report_free(sard_report* report);

// ---- Loading and saving

enum {
  SARD_LOAD_COPY = 1,  // Reads all weights now, so that the model no longer needs its files.
  SARD_LOAD_ASSUME_NEWEST_OPSET = 2  // Reads an opset that is newer than sard as sard's newest.
};

// The limits, as in sard/limits.h, also hold for all that is later done with the model.
typedef struct sard_load_options {
  size_t size;
  const char* external_data_folder;  // For a model that is loaded from memory.
  int32_t max_depth;
  int32_t max_rank;
  int64_t max_nodes;
  int64_t max_memory;
  uint64_t flags;  // Any of SARD_LOAD_*.
} sard_load_options;

// Both read ONNX's wire format or its text syntax. A file's weights are read when they are needed,
// and memory is copied.
SARD_API sard_status sard_model_load(const char* path, const sard_load_options* options,
                                     sard_model** model);
SARD_API sard_status sard_model_load_memory(const void* data, size_t size,
                                            const sard_load_options* options, sard_model** model);
// The copy shares the weights.
SARD_API sard_status sard_model_copy(const sard_model* model, sard_model** copy);
SARD_API void sard_model_free(sard_model* model);

enum { SARD_WEIGHTS_AUTOMATIC = 0, SARD_WEIGHTS_SINGLE_FILE = 1, SARD_WEIGHTS_EXTERNAL = 2 };

typedef struct sard_save_options {
  size_t size;
  int64_t weights;  // One of SARD_WEIGHTS_*.
} sard_save_options;

// Replaces the file whole or not at all.
SARD_API sard_status sard_model_save(const sard_model* model, const char* path,
                                     const sard_save_options* options);
// Both put all weights inside. Free the result with sard_free.
SARD_API sard_status sard_model_serialize(const sard_model* model, void** data, size_t* size);
SARD_API sard_status sard_model_to_text(const sard_model* model, char** text);

// ---- Running

enum { SARD_BACKEND_CPU = 0, SARD_BACKEND_REFERENCE = 1 };
enum { SARD_PRECISION_FP32 = 0, SARD_PRECISION_BF16 = 1 };

typedef struct sard_input_shape {
  const char* name;
  const int64_t* shape;
  size_t rank;
} sard_input_shape;

// An input that each run takes from an output of the run before, such as a key-value cache.
typedef struct sard_state {
  const char* input;
  const char* output;
} sard_state;

typedef struct sard_program_options {
  size_t size;
  int32_t backend;    // One of SARD_BACKEND_*.
  int32_t precision;  // One of SARD_PRECISION_*.
  int64_t threads;    // By default, one for each core that the process may use.
  uint64_t seed;      // For random operators that have none of their own.
  // The values to compute, which may be intermediates. By default, the model's outputs.
  const char* const* outputs;
  size_t num_outputs;
  // These fix sizes that the model leaves open.
  const sard_dim* dims;
  size_t num_dims;
  const sard_input_shape* input_shapes;
  size_t num_input_shapes;
  const sard_cancel_token* cancel_token;  // For the compiling alone.
  // Each session keeps these, and they are not among the program's inputs and outputs. Each starts
  // as zeros. A size that is left open starts as 0, unless another input has its name.
  const sard_state* state;
  size_t num_state;
} sard_program_options;

// Compiles the model as it is now.
SARD_API sard_status sard_program_create(const sard_model* model,
                                         const sard_program_options* options,
                                         sard_program** program);
SARD_API sard_status sard_program_inputs(const sard_program* program, sard_report** ports);
SARD_API sard_status sard_program_outputs(const sard_program* program, sard_report** ports);
// For any value of the main graph.
SARD_API sard_status sard_program_type_of(const sard_program* program, const char* name,
                                          sard_type** type);
SARD_API void sard_program_free(sard_program* program);

// The memory for running a program. Give each thread its own.
SARD_API sard_status sard_session_create(const sard_program* program, sard_session** session);
// The input stays set, and each run reads its elements in place. A state takes a copy instead.
SARD_API sard_status sard_session_set_input(sard_session* session, const char* name,
                                            const sard_value* value);
SARD_API sard_status sard_session_clear_inputs(sard_session* session);
// The value that the next run would take for a state's input. Clearing the inputs leaves the state
// as it is, and so does a run that fails.
SARD_API sard_status sard_session_copy_state(const sard_session* session, const char* input,
                                             sard_value** value);
// Makes the next run start as the first did.
SARD_API sard_status sard_session_reset_state(sard_session* session);
// Keeps the first `length` positions of each state, as if the runs that appended the others had
// not been. It fails, and changes nothing, unless runs only ever append to them.
SARD_API sard_status sard_session_truncate_state(sard_session* session, int64_t length);
// Runs write the output into `tensor`, which must have its type and shape, until it is detached.
SARD_API sard_status sard_session_attach_output(sard_session* session, const char* name,
                                                sard_value* tensor);
SARD_API sard_status sard_session_detach_output(sard_session* session, const char* name);
SARD_API sard_status sard_session_run(sard_session* session);
// Fails with SARD_CANCELLED_ERROR soon after the token is cancelled.
SARD_API sard_status sard_session_run_until(sard_session* session, const sard_cancel_token* token);
// Runs, and times each step.
SARD_API sard_status sard_session_profile(sard_session* session, sard_report** steps);
// Later runs leave the value alone, unless it is attached. They reuse its memory once it is freed.
SARD_API sard_status sard_session_output(const sard_session* session, const char* name,
                                         sard_value** value);
// Frees the memory that runs have taken, and the outputs. Inputs and attached tensors stay set.
SARD_API sard_status sard_session_release_memory(sard_session* session);
SARD_API void sard_session_free(sard_session* session);

// A request to stop. It cancels itself after the timeout, which may be INFINITY.
SARD_API sard_status sard_cancel_token_create(double timeout_seconds, sard_cancel_token** token);
// Any thread may call this, and so may a signal handler.
SARD_API sard_status sard_cancel_token_cancel(const sard_cancel_token* token);
SARD_API void sard_cancel_token_free(sard_cancel_token* token);

// ---- Inspecting

// As the model declares them.
SARD_API sard_status sard_model_inputs(const sard_model* model, sard_report** ports);
SARD_API sard_status sard_model_outputs(const sard_model* model, sard_report** ports);

enum {
  SARD_CHECK_STRUCTURE_ONLY = 1,  // Infers no types or shapes.
  SARD_CHECK_REQUIRE_SCHEMAS = 2  // A custom operator with no schema is an error, not a warning.
};

typedef struct sard_check_options {
  size_t size;
  uint64_t flags;  // Any of SARD_CHECK_*.
} sard_check_options;

// Succeeds for a faulty model too. Errors come first in `findings`.
SARD_API sard_status sard_model_check(const sard_model* model, const sard_check_options* options,
                                      bool* is_valid, sard_report** findings);

enum { SARD_INFER_STRICT = 1 };  // Fails at the first fault or unknown operator.

typedef struct sard_infer_options {
  size_t size;
  uint64_t flags;  // Any of SARD_INFER_*.
  const sard_dim* dims;
  size_t num_dims;
} sard_infer_options;

// Infers the type of any value.
SARD_API sard_status sard_model_type_of(const sard_model* model, const char* name,
                                        const sard_infer_options* options, sard_type** type);
// The first row is the total, and then there is one for each node of the main graph.
SARD_API sard_status sard_model_cost(const sard_model* model, const sard_infer_options* options,
                                     sard_report** costs);
SARD_API sard_status sard_model_diff(const sard_model* first, const sard_model* second,
                                     sard_report** differences);

typedef struct sard_input {
  const char* name;
  const sard_value* value;
} sard_input;

typedef struct sard_verify_options {
  size_t size;
  double tolerance;  // A share of the largest magnitude in each tensor. By default, 1e-4.
  uint64_t seed;     // For the inputs that are not given, which are drawn at random.
  int64_t threads;
  const sard_input* inputs;
  size_t num_inputs;
  const sard_dim* dims;  // Those left open are 2.
  size_t num_dims;
} sard_verify_options;

// Runs both models on the reference back end. There is a row for each output of the second, and if
// they disagree, a last one for the value at which the runs part.
SARD_API sard_status sard_model_verify(const sard_model* first, const sard_model* second,
                                       const sard_verify_options* options, bool* agrees,
                                       sard_report** comparisons);
// The same for one model, on the reference back end and then on the cpu one.
SARD_API sard_status sard_model_verify_backends(const sard_model* model,
                                                const sard_verify_options* options, bool* agrees,
                                                sard_report** comparisons);

// ---- Changing. If one of these fails, the model is as it was.

// Writes the inferred types into the model.
SARD_API sard_status sard_model_infer_shapes(sard_model* model, const sard_infer_options* options);

enum { SARD_INLINE_OPERATORS = 1 };  // Also expands the operators that have a body.

typedef struct sard_inline_options {
  size_t size;
  uint64_t flags;           // Any of SARD_INLINE_*.
  const char* const* only;  // Each as "Name" or "domain.Name". By default, all local functions.
  size_t num_only;
} sard_inline_options;

SARD_API sard_status sard_model_inline(sard_model* model, const sard_inline_options* options);
// `domain` is "" or "ai.onnx.ml".
SARD_API sard_status sard_model_convert(sard_model* model, const char* domain, int64_t opset);

typedef struct sard_optimize_options {
  size_t size;
  // The most bytes by which folding one node may grow the constants: 1 MiB by default, -1 for none.
  int64_t max_growth;
} sard_optimize_options;

SARD_API sard_status sard_model_optimize(sard_model* model, const sard_optimize_options* options);

// Keeps only what computes `outputs` from `inputs`. With no outputs, they stay as they are.
SARD_API sard_status sard_model_extract(sard_model* model, const char* const* inputs,
                                        size_t num_inputs, const char* const* outputs,
                                        size_t num_outputs);
SARD_API sard_status sard_model_add_outputs(sard_model* model, const char* const* names,
                                            size_t num_names);
SARD_API sard_status sard_model_drop_outputs(sard_model* model, const char* const* names,
                                             size_t num_names);
// Makes constants of the inputs that have a default value, so that they can be folded.
SARD_API sard_status sard_model_freeze_weights(sard_model* model);

typedef struct sard_name_pair {
  const char* from;
  const char* to;
} sard_name_pair;

// Renames all at once, so two names can be swapped.
SARD_API sard_status sard_model_rename(sard_model* model, const sard_name_pair* names,
                                       size_t num_names);
SARD_API sard_status sard_model_fix_dims(sard_model* model, const sard_dim* dims, size_t num_dims);

// Each of `dims` is a number, such as "8", which fixes a size, or a name, which frees it.
typedef struct sard_input_dims {
  const char* name;
  const char* const* dims;
  size_t rank;
} sard_input_dims;

SARD_API sard_status sard_model_set_input_shapes(sard_model* model, const sard_input_dims* inputs,
                                                 size_t num_inputs);
// The same for the first axis of every input.
SARD_API sard_status sard_model_set_batch_size(sard_model* model, const char* size);
// An empty value removes the entry.
SARD_API sard_status sard_model_set_metadata(sard_model* model, const char* key, const char* value);

typedef struct sard_join_options {
  size_t size;
  // From outputs of the first model to inputs of the second. By default, those of the same name.
  const sard_name_pair* connections;
  size_t num_connections;
  const char* prefix;  // Put before the names of the second model's remaining inputs and outputs.
} sard_join_options;

// One model that runs both. It has the limits of the first.
SARD_API sard_status sard_model_join(const sard_model* first, const sard_model* second,
                                     const sard_join_options* options, sard_model** joined);

#ifdef __cplusplus
}
#endif

#endif  // SARD_SARD_H_
