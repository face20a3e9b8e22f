find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(sard_test_support OBJECT ${support})
target_include_directories(sard_test_support PUBLIC .)
target_link_libraries(sard_test_support PUBLIC sard_objects GTest::gmock GTest::gtest_main)
target_compile_options(sard_test_support PUBLIC -O0)  # They compile in half the time.

# One program for each folder: tests/io/*_test.cc make io_test.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
if(NOT LINUX)
  list(FILTER tests EXCLUDE REGEX _linux_test)
endif()
if(WIN32)
  list(FILTER tests EXCLUDE REGEX _posix_test)
  # A DLL would not call the allocation tests' operator new.
  target_link_options(sard_test_support INTERFACE -static)
endif()
foreach(source IN LISTS tests)
  cmake_path(GET source PARENT_PATH folder)
  if(NOT TARGET ${folder}_test)
    add_executable(${folder}_test)
    target_link_libraries(${folder}_test PRIVATE sard_test_support sard_objects)
    add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(first_test)
      target_precompile_headers(${folder}_test REUSE_FROM ${first_test})
    else()
      set(first_test ${folder}_test)
      target_precompile_headers(${first_test} PRIVATE ${SARD_PRECOMPILED} <gmock/gmock.h>)
    endif()
  endif()
  target_sources(${folder}_test PRIVATE ${source})
endforeach()

add_subdirectory(compat)
if(SARD_INSTRUMENT STREQUAL "asan")
  add_subdirectory(fuzz)
  set_target_properties(sard_cli sard_onnxruntime PROPERTIES EXCLUDE_FROM_ALL ON) # No test runs them.
endif()
