if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Most of the code runs once for each model, so it is built for size, which also compiles faster.
# src/CMakeLists.txt asks for more where the time goes.
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG")

find_program(SARD_CCACHE ccache)
if(SARD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache's manual asks for the first wherever headers are precompiled. With the second, builds in
  # different folders share their objects, and with the third they do so whatever GCC was called.
  set(settings CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    file(REAL_PATH ${CMAKE_CXX_COMPILER} compiler)
    list(APPEND settings CCACHE_COMPILER=${compiler})
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER env ${settings} ${SARD_CCACHE})
endif()

# Parsing these is about half of a file's compile time.
set(SARD_PRECOMPILED <algorithm> <array> <atomic> <chrono> <cmath> <cstring> <functional> <map>
    <memory> <numeric> <optional> <set> <span> <string> <unordered_map> <unordered_set> <vector>
    <fmt/core.h>)

add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
if(SARD_INSTRUMENT)
  include(cmake/Instrument.cmake)
endif()
