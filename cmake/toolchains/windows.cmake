# Windows on x86-64, with Debian's MinGW-w64. scripts/test-windows builds the libraries.
include(${CMAKE_CURRENT_LIST_DIR}/find_in.cmake)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
sard_find_in(windows/libraries)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
