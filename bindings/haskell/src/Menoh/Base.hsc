-- | The declarations of @menoh/menoh.h@ and @menoh/version.h@, under their C names. The headers
-- describe them. Most programs want "Menoh" instead.
module Menoh.Base where

import Foreign
import Foreign.C

#include <menoh/menoh.h>
#include <menoh/version.h>

-- * Constants

menoh_major_version, menoh_minor_version, menoh_patch_version :: Int
menoh_major_version = #const MENOH_MAJOR_VERSION
menoh_minor_version = #const MENOH_MINOR_VERSION
menoh_patch_version = #const MENOH_PATCH_VERSION

menoh_version_string :: String
menoh_version_string = #const_str MENOH_VERSION_STRING

type MenohDType = #type menoh_dtype

#enum MenohDType, , menoh_dtype_float
#enum MenohDType, , menoh_dtype_float32
#enum MenohDType, , menoh_dtype_float16
#enum MenohDType, , menoh_dtype_float64
#enum MenohDType, , menoh_dtype_int8
#enum MenohDType, , menoh_dtype_int16
#enum MenohDType, , menoh_dtype_int32
#enum MenohDType, , menoh_dtype_int64

type MenohErrorCode = #type menoh_error_code

#enum MenohErrorCode, , menoh_error_code_success
#enum MenohErrorCode, , menoh_error_code_std_error
#enum MenohErrorCode, , menoh_error_code_unknown_error
#enum MenohErrorCode, , menoh_error_code_invalid_filename
#enum MenohErrorCode, , menoh_error_code_unsupported_onnx_opset_version
#enum MenohErrorCode, , menoh_error_code_onnx_parse_error
#enum MenohErrorCode, , menoh_error_code_invalid_dtype
#enum MenohErrorCode, , menoh_error_code_invalid_attribute_type
#enum MenohErrorCode, , menoh_error_code_unsupported_operator_attribute
#enum MenohErrorCode, , menoh_error_code_dimension_mismatch
#enum MenohErrorCode, , menoh_error_code_variable_not_found
#enum MenohErrorCode, , menoh_error_code_index_out_of_range
#enum MenohErrorCode, , menoh_error_code_json_parse_error
#enum MenohErrorCode, , menoh_error_code_invalid_backend_name
#enum MenohErrorCode, , menoh_error_code_unsupported_operator
#enum MenohErrorCode, , menoh_error_code_failed_to_configure_operator
#enum MenohErrorCode, , menoh_error_code_backend_error
#enum MenohErrorCode, , menoh_error_code_same_named_variable_already_exist
#enum MenohErrorCode, , menoh_error_code_unsupported_input_dims
#enum MenohErrorCode, , menoh_error_code_same_named_parameter_already_exist
#enum MenohErrorCode, , menoh_error_code_same_named_attribute_already_exist
#enum MenohErrorCode, , menoh_error_code_invalid_backend_config_error
#enum MenohErrorCode, , menoh_error_code_input_not_found_error
#enum MenohErrorCode, , menoh_error_code_output_not_found_error

-- * Handles

data MenohModelData
type MenohModelDataHandle = Ptr MenohModelData
foreign import ccall "&menoh_delete_model_data"
  menoh_delete_model_data_funptr
  :: FunPtr (MenohModelDataHandle -> IO ())

data MenohVariableProfileTableBuilder
type MenohVariableProfileTableBuilderHandle = Ptr MenohVariableProfileTableBuilder
foreign import ccall "&menoh_delete_variable_profile_table_builder"
  menoh_delete_variable_profile_table_builder_funptr
  :: FunPtr (MenohVariableProfileTableBuilderHandle -> IO ())

data MenohVariableProfileTable
type MenohVariableProfileTableHandle = Ptr MenohVariableProfileTable
foreign import ccall "&menoh_delete_variable_profile_table"
  menoh_delete_variable_profile_table_funptr
  :: FunPtr (MenohVariableProfileTableHandle -> IO ())

data MenohModelBuilder
type MenohModelBuilderHandle = Ptr MenohModelBuilder
foreign import ccall "&menoh_delete_model_builder"
  menoh_delete_model_builder_funptr
  :: FunPtr (MenohModelBuilderHandle -> IO ())

data MenohModel
type MenohModelHandle = Ptr MenohModel
foreign import ccall "&menoh_delete_model"
  menoh_delete_model_funptr
  :: FunPtr (MenohModelHandle -> IO ())

-- * Functions

foreign import ccall unsafe menoh_get_last_error_message
  :: IO CString

foreign import ccall unsafe menoh_dtype_size
  :: MenohDType -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall safe menoh_make_model_data_from_onnx
  :: CString -> Ptr MenohModelDataHandle -> IO MenohErrorCode

foreign import ccall safe menoh_make_model_data_from_onnx_data_on_memory
  :: Ptr Word8 -> Int32 -> Ptr MenohModelDataHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_make_model_data
  :: Ptr MenohModelDataHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_parameter
  :: MenohModelDataHandle -> CString -> MenohDType -> Int32 -> Ptr Int32 -> Ptr a
  -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_new_node
  :: MenohModelDataHandle -> CString -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_input_name_to_current_node
  :: MenohModelDataHandle -> CString -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_output_name_to_current_node
  :: MenohModelDataHandle -> CString -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_attribute_int_to_current_node
  :: MenohModelDataHandle -> CString -> Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_attribute_float_to_current_node
  :: MenohModelDataHandle -> CString -> CFloat -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_attribute_ints_to_current_node
  :: MenohModelDataHandle -> CString -> Int32 -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_data_add_attribute_floats_to_current_node
  :: MenohModelDataHandle -> CString -> Int32 -> Ptr CFloat -> IO MenohErrorCode

foreign import ccall safe menoh_model_data_optimize
  :: MenohModelDataHandle -> MenohVariableProfileTableHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_make_variable_profile_table_builder
  :: Ptr MenohVariableProfileTableBuilderHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_builder_add_input_profile
  :: MenohVariableProfileTableBuilderHandle -> CString -> MenohDType -> Int32 -> Ptr Int32
  -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_builder_add_output_name
  :: MenohVariableProfileTableBuilderHandle -> CString -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_builder_add_input_profile_dims_2
  :: MenohVariableProfileTableBuilderHandle -> CString -> MenohDType -> Int32 -> Int32
  -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_builder_add_input_profile_dims_4
  :: MenohVariableProfileTableBuilderHandle -> CString -> MenohDType -> Int32 -> Int32 -> Int32
  -> Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_builder_add_output_profile
  :: MenohVariableProfileTableBuilderHandle -> CString -> MenohDType -> IO MenohErrorCode

foreign import ccall safe menoh_build_variable_profile_table
  :: MenohVariableProfileTableBuilderHandle -> MenohModelDataHandle
  -> Ptr MenohVariableProfileTableHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_get_dtype
  :: MenohVariableProfileTableHandle -> CString -> Ptr MenohDType -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_get_dims_size
  :: MenohVariableProfileTableHandle -> CString -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_get_dims_at
  :: MenohVariableProfileTableHandle -> CString -> Int32 -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_variable_profile_table_get_dims
  :: MenohVariableProfileTableHandle -> CString -> Ptr Int32 -> Ptr (Ptr Int32) -> IO MenohErrorCode

foreign import ccall unsafe menoh_make_model_builder
  :: MenohVariableProfileTableHandle -> Ptr MenohModelBuilderHandle -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_builder_attach_external_buffer
  :: MenohModelBuilderHandle -> CString -> Ptr a -> IO MenohErrorCode

foreign import ccall safe menoh_build_model
  :: MenohModelBuilderHandle -> MenohModelDataHandle -> CString -> CString -> Ptr MenohModelHandle
  -> IO MenohErrorCode

foreign import ccall safe menoh_delete_model
  :: MenohModelHandle -> IO ()

foreign import ccall unsafe menoh_model_get_variable_buffer_handle
  :: MenohModelHandle -> CString -> Ptr (Ptr a) -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_get_variable_dtype
  :: MenohModelHandle -> CString -> Ptr MenohDType -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_get_variable_dims_size
  :: MenohModelHandle -> CString -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_get_variable_dims_at
  :: MenohModelHandle -> CString -> Int32 -> Ptr Int32 -> IO MenohErrorCode

foreign import ccall unsafe menoh_model_get_variable_dims
  :: MenohModelHandle -> CString -> Ptr Int32 -> Ptr (Ptr Int32) -> IO MenohErrorCode

foreign import ccall safe menoh_model_run
  :: MenohModelHandle -> IO MenohErrorCode
