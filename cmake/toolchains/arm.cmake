# Linux on aarch64, with Debian's cross compiler. scripts/test-arm unpacks the libraries.
include(${CMAKE_CURRENT_LIST_DIR}/find_in.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
sard_find_in(arm/debian)
# The Cortex-A53 has nothing past Armv8.0, so an instruction that not every Arm has would trap.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu
    -E LD_LIBRARY_PATH=${CMAKE_FIND_ROOT_PATH}/usr/lib/aarch64-linux-gnu)
