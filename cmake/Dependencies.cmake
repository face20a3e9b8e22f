find_package(Threads REQUIRED)

# The licences of what is built in, as Debian's packages state them. Every package of ours has it.
set(SARD_NOTICES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/NOTICES.txt)
file(WRITE ${SARD_NOTICES} "Sard is built with these libraries, which keep their own licences.\n")

function(sard_read_notice debian_package result)
  set(copyright /usr/share/doc/${debian_package}/copyright)
  set(text "")
  if(EXISTS ${copyright})
    file(READ ${copyright} text)
  endif()
  set(${result} "\n== ${debian_package} ==\n\n${text}" PARENT_SCOPE)
endfunction()

function(sard_add_notice debian_package)
  file(READ ${SARD_NOTICES} notices)
  if(NOT notices MATCHES "== ${debian_package} ==")
    sard_read_notice(${debian_package} notice)
    file(APPEND ${SARD_NOTICES} "${notice}")
  endif()
endfunction()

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
  sard_add_notice(${debian_package})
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

# dagre lays out the report's graph, in the browser. It is the same file for every processor.
find_file(SARD_DAGRE dagre.min.js PATHS /usr/share/nodejs/dagre/dist NO_CMAKE_FIND_ROOT_PATH)
if(NOT SARD_DAGRE)
  message(FATAL_ERROR "dagre is missing (dagre.min.js). On Debian, install node-dagre-layout. "
                      "Elsewhere, set SARD_DAGRE to that file of npm's @dagrejs/dagre.")
endif()
set(SARD_DAGRE_PACKAGES node-dagre-layout node-graphlibrary node-lodash) # All are in that file.
foreach(package IN LISTS SARD_DAGRE_PACKAGES)
  sard_add_notice(${package})
endforeach()
