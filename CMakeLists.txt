cmake_minimum_required(VERSION 3.25)
project(sard VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Reads, checks, reshapes and runs ONNX models")

option(SARD_TESTS "Build the tests and examples" OFF)
option(SARD_PYTHON "Build the Python module" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(cli)
if(NOT SKBUILD)
  add_subdirectory(compat/menoh)
endif()
if(SARD_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(SARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
