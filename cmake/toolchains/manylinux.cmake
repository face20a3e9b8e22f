# Linux on x86-64 with glibc 2.28, with conda-forge's GCC. scripts/build-wheels installs that, and
# builds the libraries.
include(${CMAKE_CURRENT_LIST_DIR}/find_in.cmake)
set(tools ${SARD_BUILDS}/manylinux/tools)
set(CMAKE_C_COMPILER ${tools}/gcc/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/gcc/bin/x86_64-conda-linux-gnu-g++)
sard_find_in(manylinux/libraries)
list(APPEND CMAKE_FIND_ROOT_PATH ${tools}) # For Python's headers.
# As in the manylinux images, the system's old libstdc++ gives what it has, and the compiler's archive
# the rest. All of a process then shares one record of the exceptions in flight.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L${tools}/runtime -pthread")
endforeach()
