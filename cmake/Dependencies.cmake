find_package(Threads REQUIRED)

# Gives the target sard::NAME for a library that is used through its headers, or that is linked
# statically, so that what we build runs on a machine without it.
function(sard_find name header debian_package)
  find_path(SARD_${name}_INCLUDE ${header})
  if(ARGN)
    find_library(SARD_${name}_LIBRARY NAMES lib${ARGN}.a ${ARGN})
  endif()
  if(NOT SARD_${name}_INCLUDE OR (ARGN AND NOT SARD_${name}_LIBRARY))
    message(SEND_ERROR "${name} is missing (${header}). On Debian, install ${debian_package}.")
    return()
  endif()
  add_library(sard::${name} INTERFACE IMPORTED)
  target_include_directories(sard::${name} INTERFACE ${SARD_${name}_INCLUDE})
  target_link_libraries(sard::${name} INTERFACE ${SARD_${name}_LIBRARY})
endfunction()

sard_find(fmt fmt/core.h libfmt-dev)
sard_find(highway hwy/highway.h libhwy-dev)
sard_find(zlib zlib.h zlib1g-dev z)
sard_find(protozero protozero/pbf_reader.hpp libprotozero-dev)
sard_find(utf8proc utf8proc.h libutf8proc-dev utf8proc)
# Debian's libre2.a is not position-independent, so it cannot go into a shared library.
sard_find(re2 re2/re2.h libre2-dev ${CMAKE_SHARED_LIBRARY_PREFIX}re2${CMAKE_SHARED_LIBRARY_SUFFIX})
