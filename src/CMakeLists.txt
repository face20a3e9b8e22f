# Operators and kernels register themselves, so programs link these objects, never an archive.
function(sard_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include .)
  target_link_libraries(${name} PUBLIC Threads::Threads sard::fmt sard::highway sard::protozero
                                       sard::zlib sard::re2 sard::utf8proc)
  target_precompile_headers(${name} PRIVATE ${SARD_PRECOMPILED})
  if(WIN32)
    target_compile_definitions(${name} PUBLIC SARD_BUILDING_DLL)
  endif()
  sard_wrap_new(${name})
endfunction()

# The files that implement the headers of base/os, for each system.
set(os_Linux base/os/posix.cc base/os/linux.cc base/os/cgroups.cc)
set(os_Darwin base/os/posix.cc base/os/macos.cc)
set(os_Windows base/os/windows.cc base/os/windows_files.cc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/src/base/os/[^/]*$")
list(APPEND sources ${os_${CMAKE_SYSTEM_NAME}})
if(CMAKE_BUILD_TYPE STREQUAL Release)
  # These are built for speed. That needs another precompiled header, and so another target.
  file(GLOB_RECURSE hot CONFIGURE_DEPENDS base/thread_pool.cc base/partition.cc tensor/*.cc
       cpu/kernels/*.cc cpu/matrix/*.cc runtime/frame.cc runtime/wave.cc runtime/arena.cc
       runtime/session.cc runtime/fits.cc sym/*.cc ir/model.cc ir/stored_tensor.cc ops/operator.cc
       ops/shape_context.cc analysis/inference.cc analysis/infer.cc analysis/constants.cc
       analysis/node_context.cc passes/quantize/numerics.cc ops/text.cc ref/ml_scoring.cc ref/ml_linear.cc)
  sard_add_objects(sard_hot_objects ${hot})
  target_compile_options(sard_hot_objects PRIVATE -O2)
  list(REMOVE_ITEM sources ${hot})
  sard_add_objects(sard_objects ${sources})
  target_sources(sard_objects INTERFACE $<TARGET_OBJECTS:sard_hot_objects>)
  foreach(name IN ITEMS sard_objects sard_hot_objects)
    target_precompile_headers(${name} PRIVATE <base/format.h> <ops/operator.h> <kernel/kernel.h>)
  endforeach()
else()
  sard_add_objects(sard_objects ${sources})
endif()

# Vector code is unusably slow without inlining, even for a test.
file(GLOB vector_code CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(${vector_code} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS $<IF:$<BOOL:${SARD_INSTRUMENT}>,-O1,-O2>)

if(SARD_INSTRUMENT STREQUAL "asan")
  file(GLOB parsers CONFIGURE_DEPENDS io/text_*.cc io/npy.cc io/zip.cc sym/dim_text.cc)
  set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/ReportPage.cmake)
sard_embed_report_page(${CMAKE_CURRENT_BINARY_DIR}/generated)
set_source_files_properties(report/page.cc PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_library(sard SHARED)
add_library(sard::sard ALIAS sard)
target_link_libraries(sard PRIVATE sard_objects)
target_include_directories(sard PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                       $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(sard PUBLIC cxx_std_20)
set_target_properties(sard PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
sard_export_only(sard ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_source_files_properties(c_api/boundary.cc PROPERTIES
                            COMPILE_DEFINITIONS SARD_VERSION="${PROJECT_VERSION}")
