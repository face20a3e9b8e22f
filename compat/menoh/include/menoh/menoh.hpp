// Menoh's C++14 interface: owners for the handles of menoh.h, which throw where its functions fail.
#ifndef MENOH_HPP
#define MENOH_HPP

#include <menoh/menoh.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace menoh {

enum class error_code_t {
  success = menoh_error_code_success,
  std_error = menoh_error_code_std_error,
  unknown_error = menoh_error_code_unknown_error,
  invalid_filename = menoh_error_code_invalid_filename,
  unsupported_onnx_opset_version = menoh_error_code_unsupported_onnx_opset_version,
  onnx_parse_error = menoh_error_code_onnx_parse_error,
  invalid_dtype = menoh_error_code_invalid_dtype,
  invalid_attribute_type = menoh_error_code_invalid_attribute_type,
  unsupported_operator_attribute = menoh_error_code_unsupported_operator_attribute,
  dimension_mismatch = menoh_error_code_dimension_mismatch,
  variable_not_found = menoh_error_code_variable_not_found,
  index_out_of_range = menoh_error_code_index_out_of_range,
  json_parse_error = menoh_error_code_json_parse_error,
  invalid_backend_name = menoh_error_code_invalid_backend_name,
  unsupported_operator = menoh_error_code_unsupported_operator,
  failed_to_configure_operator = menoh_error_code_failed_to_configure_operator,
  backend_error = menoh_error_code_backend_error,
  same_named_variable_already_exist = menoh_error_code_same_named_variable_already_exist,
  unsupported_input_dims = menoh_error_code_unsupported_input_dims,
  same_named_parameter_already_exist = menoh_error_code_same_named_parameter_already_exist,
  same_named_attribute_already_exist = menoh_error_code_same_named_attribute_already_exist,
  invalid_backend_config_error = menoh_error_code_invalid_backend_config_error,
  input_not_found_error = menoh_error_code_input_not_found_error,
  output_not_found_error = menoh_error_code_output_not_found_error,
  invalid_dims_size = unsupported_input_dims,
};

class error : public std::runtime_error {
 public:
  explicit error(error_code_t code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  explicit error(menoh_error_code code, const std::string& message)
      : error(static_cast<error_code_t>(code), message) {}

  error_code_t error_code() const noexcept { return code_; }

 private:
  error_code_t code_;
};

enum class dtype_t {
  float_ = menoh_dtype_float,
  float16 = menoh_dtype_float16,
  float32 = menoh_dtype_float32,
  float64 = menoh_dtype_float64,
  int8 = menoh_dtype_int8,
  int16 = menoh_dtype_int16,
  int32 = menoh_dtype_int32,
  int64 = menoh_dtype_int64,
};

struct variable_profile {
  dtype_t dtype;
  std::vector<int32_t> dims;
};

struct variable {
  dtype_t dtype;
  std::vector<int32_t> dims;
  void* buffer_handle;
};

namespace detail {

template <class T>
using owner = std::unique_ptr<T, void (*)(T*)>;

inline void check(menoh_error_code code) {
  if (code != menoh_error_code_success) throw error(code, menoh_get_last_error_message());
}

// The result of a function that writes it through its last parameter.
template <class Result, class Function, class... Arguments>
Result fetch(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Function, class Handle>
std::vector<int32_t> fetch_dims(Function function, Handle handle, const std::string& name) {
  int32_t rank = 0;
  const auto* dims = fetch<const int32_t*>(function, handle, name.c_str(), &rank);
  return std::vector<int32_t>(dims, dims + rank);
}

template <class T>
int32_t count(const std::vector<T>& values) {
  return static_cast<int32_t>(values.size());
}

}  // namespace detail

class variable_profile_table {
 public:
  explicit variable_profile_table(menoh_variable_profile_table_handle handle)
      : handle_(handle, menoh_delete_variable_profile_table) {}

  menoh_variable_profile_table_handle get() const noexcept { return handle_.get(); }

  variable_profile get_variable_profile(const std::string& name) const {
    const auto dtype =
        detail::fetch<menoh_dtype>(menoh_variable_profile_table_get_dtype, get(), name.c_str());
    return {static_cast<dtype_t>(dtype),
            detail::fetch_dims(menoh_variable_profile_table_get_dims, get(), name)};
  }

 private:
  detail::owner<menoh_variable_profile_table> handle_;
};

class model_data {
 public:
  model_data() : model_data(detail::fetch<menoh_model_data_handle>(menoh_make_model_data)) {}
  model_data(menoh_model_data_handle handle) : handle_(handle, menoh_delete_model_data) {}

  menoh_model_data_handle get() const noexcept { return handle_.get(); }
  // Frees the data early. The models that were built from it go on working.
  void reset() noexcept { handle_.reset(); }

  void optimize(const variable_profile_table& table) {
    detail::check(menoh_model_data_optimize(get(), table.get()));
  }
  void add_parameter(const std::string& name, dtype_t dtype, const std::vector<int32_t>& dims,
                     void* buffer) {
    detail::check(menoh_model_data_add_parameter(get(), name.c_str(),
                                                 static_cast<menoh_dtype>(dtype),
                                                 detail::count(dims), dims.data(), buffer));
  }
  void add_new_node(const std::string& op_type) {
    detail::check(menoh_model_data_add_new_node(get(), op_type.c_str()));
  }
  void add_input_name_to_current_node(const std::string& name) {
    detail::check(menoh_model_data_add_input_name_to_current_node(get(), name.c_str()));
  }
  void add_output_name_to_current_node(const std::string& name) {
    detail::check(menoh_model_data_add_output_name_to_current_node(get(), name.c_str()));
  }
  void add_attribute_int_to_current_node(const std::string& name, int32_t value) {
    detail::check(menoh_model_data_add_attribute_int_to_current_node(get(), name.c_str(), value));
  }
  void add_attribute_float_to_current_node(const std::string& name, float value) {
    detail::check(menoh_model_data_add_attribute_float_to_current_node(get(), name.c_str(), value));
  }
  void add_attribute_ints_to_current_node(const std::string& name,
                                          const std::vector<int32_t>& values) {
    detail::check(menoh_model_data_add_attribute_ints_to_current_node(
        get(), name.c_str(), detail::count(values), values.data()));
  }
  void add_attribute_floats_to_current_node(const std::string& name,
                                            const std::vector<float>& values) {
    detail::check(menoh_model_data_add_attribute_floats_to_current_node(
        get(), name.c_str(), detail::count(values), values.data()));
  }

 private:
  detail::owner<menoh_model_data> handle_;
};

inline model_data make_model_data_from_onnx(const std::string& path) {
  return detail::fetch<menoh_model_data_handle>(menoh_make_model_data_from_onnx, path.c_str());
}

inline model_data make_model_data_from_onnx_data_on_memory(const uint8_t* bytes, uint32_t size) {
  return detail::fetch<menoh_model_data_handle>(menoh_make_model_data_from_onnx_data_on_memory,
                                                bytes, static_cast<int32_t>(size));
}

class variable_profile_table_builder {
 public:
  variable_profile_table_builder()
      : handle_(detail::fetch<menoh_variable_profile_table_builder_handle>(
                    menoh_make_variable_profile_table_builder),
                menoh_delete_variable_profile_table_builder) {}

  void add_input_profile(const std::string& name, dtype_t dtype, const std::vector<int32_t>& dims) {
    detail::check(menoh_variable_profile_table_builder_add_input_profile(
        handle_.get(), name.c_str(), static_cast<menoh_dtype>(dtype), detail::count(dims),
        dims.data()));
  }
  void add_output_name(const std::string& name) {
    detail::check(
        menoh_variable_profile_table_builder_add_output_name(handle_.get(), name.c_str()));
  }
  MENOH_DEPRECATED_ATTRIBUTE("call add_output_name")
  void add_output_profile(const std::string& name, dtype_t) { add_output_name(name); }

  variable_profile_table build_variable_profile_table(const model_data& data) {
    return variable_profile_table(detail::fetch<menoh_variable_profile_table_handle>(
        menoh_build_variable_profile_table, handle_.get(), data.get()));
  }

 private:
  detail::owner<menoh_variable_profile_table_builder> handle_;
};

class model {
 public:
  explicit model(menoh_model_handle handle) : handle_(handle, menoh_delete_model) {}

  variable get_variable(const std::string& name) const {
    menoh_model_handle self = handle_.get();
    const auto dtype =
        detail::fetch<menoh_dtype>(menoh_model_get_variable_dtype, self, name.c_str());
    return {static_cast<dtype_t>(dtype),
            detail::fetch_dims(menoh_model_get_variable_dims, self, name),
            detail::fetch<void*>(menoh_model_get_variable_buffer_handle, self, name.c_str())};
  }
  void run() { detail::check(menoh_model_run(handle_.get())); }

 private:
  detail::owner<menoh_model> handle_;
};

class model_builder {
 public:
  explicit model_builder(const variable_profile_table& table)
      : handle_(detail::fetch<menoh_model_builder_handle>(menoh_make_model_builder, table.get()),
                menoh_delete_model_builder) {}

  void attach_external_buffer(const std::string& name, void* buffer) {
    detail::check(menoh_model_builder_attach_external_buffer(handle_.get(), name.c_str(), buffer));
  }
  model build_model(const model_data& data, const std::string& backend_name,
                    const std::string& backend_config = "") {
    return model(detail::fetch<menoh_model_handle>(menoh_build_model, handle_.get(), data.get(),
                                                   backend_name.c_str(), backend_config.c_str()));
  }

 private:
  detail::owner<menoh_model_builder> handle_;
};

}  // namespace menoh

#endif
