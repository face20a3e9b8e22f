# Has a toolchain look for libraries in one folder of build/ alone.
macro(sard_find_in folder)
  cmake_path(SET CMAKE_FIND_ROOT_PATH NORMALIZE ${SARD_BUILDS}/${folder})
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
  list(APPEND CMAKE_PREFIX_PATH /)
endmacro()

cmake_path(SET SARD_BUILDS NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build)
