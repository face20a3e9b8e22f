# slots.inc is the table of ONNX Runtime 1.<this>.
set(api_version 32)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(sard_onnxruntime SHARED ${sources})
target_link_libraries(sard_onnxruntime PRIVATE sard sard::fmt Threads::Threads)
target_precompile_headers(sard_onnxruntime PRIVATE ${SARD_PRECOMPILED} <mutex>)
target_compile_definitions(sard_onnxruntime PRIVATE SARD_VERSION="${PROJECT_VERSION}"
                           SARD_ORT_API_VERSION=${api_version} SARD_ORT_VERSION="1.${api_version}.0")

# A program that was linked against ONNX Runtime 1.x.y starts only if the library has the version
# VERS_1.x.y, so this one has them all. Its two symbols are in none, which satisfies each.
set(versions "SARD_PRIVATE { local: _Z*; };\n")
foreach(minor RANGE 1 ${api_version})
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "${versions}")
sard_export_only(sard_onnxruntime ${exports})
# It is never unloaded, as the thread of a background run ends a moment after its callback.
target_link_options(sard_onnxruntime PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z$<COMMA>nodelete>)

# The loader does not search its folder, so it displaces ONNX Runtime only where that is asked for.
set_target_properties(sard_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sard
                      INSTALL_RPATH ${SARD_ORIGIN}/..)
if(NOT SKBUILD)
  install(TARGETS sard_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR}/sard)
endif()
