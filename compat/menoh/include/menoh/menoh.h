/* Menoh's C interface, on sard's engine.
 *
 * Make model data, then a variable profile table, then a model builder, then a model. Each keeps
 * what it needs of those before it, so handles may be deleted in any order. A function that fails
 * returns a code other than 0, and leaves its results unwritten. */
#ifndef MENOH_C_INTERFACE_H
#define MENOH_C_INTERFACE_H

#include <stdint.h>

#if !defined(_WIN32)
#define MENOH_API __attribute__((visibility("default")))
#elif defined(menoh_EXPORTS)
#define MENOH_API __declspec(dllexport)
#else
#define MENOH_API
#endif

#if defined(_MSC_VER)
#define MENOH_DEPRECATED_ATTRIBUTE(message) __declspec(deprecated(message))
#else
#define MENOH_DEPRECATED_ATTRIBUTE(message) __attribute__((deprecated(message)))
#endif

/* The newest opset that a file may use. */
#define MENOH_SUPPORTED_ONNX_OPSET_VERSION 29
/* The most bytes in a message, its final zero included. */
#ifndef MENOH_ERROR_MESSAGE_MAX_LENGTH
#define MENOH_ERROR_MESSAGE_MAX_LENGTH 1024
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t menoh_dtype;
enum menoh_dtype_constant {
  menoh_dtype_float = 0,
  menoh_dtype_float32 = 0,
  menoh_dtype_float16 = 1,
  menoh_dtype_float64 = 2,
  menoh_dtype_int8 = 3,
  menoh_dtype_int16 = 4,
  menoh_dtype_int32 = 5,
  menoh_dtype_int64 = 6
};

typedef int32_t menoh_error_code;
enum menoh_error_code_constant {
  menoh_error_code_success = 0,
  menoh_error_code_std_error = 1,
  menoh_error_code_unknown_error = 2,
  menoh_error_code_invalid_filename = 3,
  menoh_error_code_unsupported_onnx_opset_version = 4,
  menoh_error_code_onnx_parse_error = 5,
  menoh_error_code_invalid_dtype = 6,
  menoh_error_code_invalid_attribute_type = 7,
  menoh_error_code_unsupported_operator_attribute = 8,
  menoh_error_code_dimension_mismatch = 9,
  menoh_error_code_variable_not_found = 10,
  menoh_error_code_index_out_of_range = 11,
  menoh_error_code_json_parse_error = 12,
  menoh_error_code_invalid_backend_name = 13,
  menoh_error_code_unsupported_operator = 14,
  menoh_error_code_failed_to_configure_operator = 15,
  menoh_error_code_backend_error = 16,
  menoh_error_code_same_named_variable_already_exist = 17,
  menoh_error_code_unsupported_input_dims = 18,
  menoh_error_code_same_named_parameter_already_exist = 19,
  menoh_error_code_same_named_attribute_already_exist = 20,
  menoh_error_code_invalid_backend_config_error = 21,
  menoh_error_code_input_not_found_error = 22,
  menoh_error_code_output_not_found_error = 23
};

typedef struct menoh_model_data* menoh_model_data_handle;
typedef struct menoh_variable_profile_table_builder* menoh_variable_profile_table_builder_handle;
typedef struct menoh_variable_profile_table* menoh_variable_profile_table_handle;
typedef struct menoh_model_builder* menoh_model_builder_handle;
typedef struct menoh_model* menoh_model_handle;

/* Describes this thread's latest failure. The library owns the text. */
MENOH_API const char* menoh_get_last_error_message(void);
/* The bytes in one element. */
MENOH_API menoh_error_code menoh_dtype_size(menoh_dtype dtype, int32_t* dst_size);

/* Model data: nodes and parameters. */

MENOH_API menoh_error_code menoh_make_model_data_from_onnx(const char* onnx_filename,
                                                           menoh_model_data_handle* dst_handle);
/* Copies the bytes. */
MENOH_API menoh_error_code menoh_make_model_data_from_onnx_data_on_memory(
    const uint8_t* onnx_data, int32_t size, menoh_model_data_handle* dst_handle);
/* Starts with no nodes. Those that are added mean what they do in opset 9. */
MENOH_API menoh_error_code menoh_make_model_data(menoh_model_data_handle* dst_handle);
MENOH_API void menoh_delete_model_data(menoh_model_data_handle model_data);

/* The buffer stays the caller's. It is read when a table or a model is built, and not later. */
MENOH_API menoh_error_code menoh_model_data_add_parameter(menoh_model_data_handle model_data,
                                                          const char* parameter_name,
                                                          menoh_dtype dtype, int32_t dims_size,
                                                          const int32_t* dims, void* buffer_handle);
/* The new node becomes the current one. Nodes may come in any order. */
MENOH_API menoh_error_code menoh_model_data_add_new_node(menoh_model_data_handle model_data,
                                                         const char* op_type);
MENOH_API menoh_error_code menoh_model_data_add_input_name_to_current_node(
    menoh_model_data_handle model_data, const char* input_name);
MENOH_API menoh_error_code menoh_model_data_add_output_name_to_current_node(
    menoh_model_data_handle model_data, const char* output_name);
MENOH_API menoh_error_code menoh_model_data_add_attribute_int_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t value);
MENOH_API menoh_error_code menoh_model_data_add_attribute_float_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, float value);
MENOH_API menoh_error_code menoh_model_data_add_attribute_ints_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t size,
    const int32_t* value);
MENOH_API menoh_error_code menoh_model_data_add_attribute_floats_to_current_node(
    menoh_model_data_handle model_data, const char* attribute_name, int32_t size,
    const float* value);
/* Drops the nodes and parameters that the table's outputs do not need. */
MENOH_API menoh_error_code menoh_model_data_optimize(
    menoh_model_data_handle model_data, menoh_variable_profile_table_handle variable_profile_table);

/* The variable profile table: given the inputs' types and dims, it has those of every variable. */

MENOH_API menoh_error_code
menoh_make_variable_profile_table_builder(menoh_variable_profile_table_builder_handle* dst_handle);
MENOH_API void menoh_delete_variable_profile_table_builder(
    menoh_variable_profile_table_builder_handle builder);
/* The dims replace those that the file declares. Of two profiles for a name, the first counts. */
MENOH_API menoh_error_code menoh_variable_profile_table_builder_add_input_profile(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t dims_size, const int32_t* dims);
/* Any variable may be an output. */
MENOH_API menoh_error_code menoh_variable_profile_table_builder_add_output_name(
    menoh_variable_profile_table_builder_handle builder, const char* name);

MENOH_DEPRECATED_ATTRIBUTE("call menoh_variable_profile_table_builder_add_input_profile")
MENOH_API menoh_error_code menoh_variable_profile_table_builder_add_input_profile_dims_2(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t num, int32_t size);
MENOH_DEPRECATED_ATTRIBUTE("call menoh_variable_profile_table_builder_add_input_profile")
MENOH_API menoh_error_code menoh_variable_profile_table_builder_add_input_profile_dims_4(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype,
    int32_t num, int32_t channel, int32_t height, int32_t width);
/* The graph decides an output's type, so `dtype` has no effect. */
MENOH_DEPRECATED_ATTRIBUTE("call menoh_variable_profile_table_builder_add_output_name")
MENOH_API menoh_error_code menoh_variable_profile_table_builder_add_output_profile(
    menoh_variable_profile_table_builder_handle builder, const char* name, menoh_dtype dtype);

MENOH_API menoh_error_code menoh_build_variable_profile_table(
    menoh_variable_profile_table_builder_handle builder, menoh_model_data_handle model_data,
    menoh_variable_profile_table_handle* dst_handle);
MENOH_API void menoh_delete_variable_profile_table(
    menoh_variable_profile_table_handle variable_profile_table);
MENOH_API menoh_error_code
menoh_variable_profile_table_get_dtype(menoh_variable_profile_table_handle variable_profile_table,
                                       const char* variable_name, menoh_dtype* dst_dtype);
MENOH_API menoh_error_code menoh_variable_profile_table_get_dims_size(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t* dst_size);
MENOH_API menoh_error_code menoh_variable_profile_table_get_dims_at(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t index, int32_t* dst_size);
/* `dims` lasts as long as the table. */
MENOH_API menoh_error_code menoh_variable_profile_table_get_dims(
    menoh_variable_profile_table_handle variable_profile_table, const char* variable_name,
    int32_t* dst_size, const int32_t** dims);

/* The model: a compiled graph, with one buffer for each input and output. */

MENOH_API menoh_error_code
menoh_make_model_builder(menoh_variable_profile_table_handle variable_profile_table,
                         menoh_model_builder_handle* dst_handle);
MENOH_API void menoh_delete_model_builder(menoh_model_builder_handle model_builder);
/* Models use this buffer in place, so it must outlive them. They allocate the others. */
MENOH_API menoh_error_code menoh_model_builder_attach_external_buffer(
    menoh_model_builder_handle builder, const char* variable_name, void* buffer_handle);

/* `backend_name` is "mkldnn", "mkldnn_with_generic_fallback" or "composite_backend".
 * `backend_config` is a JSON object, or empty. */
MENOH_API menoh_error_code menoh_build_model(menoh_model_builder_handle builder,
                                             menoh_model_data_handle model_data,
                                             const char* backend_name, const char* backend_config,
                                             menoh_model_handle* dst_model_handle);
MENOH_API void menoh_delete_model(menoh_model_handle model);
/* The address is the same for the model's whole life. */
MENOH_API menoh_error_code menoh_model_get_variable_buffer_handle(menoh_model_handle model,
                                                                  const char* variable_name,
                                                                  void** dst_data);
MENOH_API menoh_error_code menoh_model_get_variable_dtype(menoh_model_handle model,
                                                          const char* variable_name,
                                                          menoh_dtype* dst_dtype);
MENOH_API menoh_error_code menoh_model_get_variable_dims_size(menoh_model_handle model,
                                                              const char* variable_name,
                                                              int32_t* dst_size);
MENOH_API menoh_error_code menoh_model_get_variable_dims_at(menoh_model_handle model,
                                                            const char* variable_name,
                                                            int32_t index, int32_t* dst_size);
/* `dims` lasts as long as the model. */
MENOH_API menoh_error_code menoh_model_get_variable_dims(menoh_model_handle model,
                                                         const char* variable_name,
                                                         int32_t* dst_size, const int32_t** dims);
/* One thread at a time may run a model. Separate models may run at once. */
MENOH_API menoh_error_code menoh_model_run(menoh_model_handle model);

#ifdef __cplusplus
}
#endif

#endif
