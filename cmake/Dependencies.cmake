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
# statically where it can be, so that what we build runs on a machine without it.
function(sard_find name header debian_package)
  find_path(SARD_${name}_INCLUDE ${header})
  if(ARGN)
    find_library(SARD_${name}_LIBRARY NAMES ${ARGN})
  endif()
  if(NOT SARD_${name}_INCLUDE OR (ARGN AND NOT SARD_${name}_LIBRARY))
    set(missing ${missing} "  ${name} (${header}), in ${debian_package}" PARENT_SCOPE)
    return()
  endif()
  sard_add_notice(${debian_package})
  if(ARGN)
    add_library(sard::${name} UNKNOWN IMPORTED)
    set_target_properties(sard::${name} PROPERTIES IMPORTED_LOCATION ${SARD_${name}_LIBRARY})
  else()
    add_library(sard::${name} INTERFACE IMPORTED)
  endif()
  target_include_directories(sard::${name} INTERFACE ${SARD_${name}_INCLUDE})
endfunction()

set(missing "")
sard_find(fmt fmt/core.h libfmt-dev)
sard_find(highway hwy/highway.h libhwy-dev)
sard_find(protozero protozero/pbf_reader.hpp libprotozero-dev)
sard_find(zlib zlib.h zlib1g-dev libz.a z)
sard_find(utf8proc utf8proc.h libutf8proc-dev libutf8proc.a utf8proc)
# Debian's libre2.a is not position-independent, so there the shared one is taken.
sard_find(re2 re2/re2.h libre2-dev re2)

# The command's.
sard_find(cli11 CLI/CLI.hpp libcli11-dev)
sard_find(json nlohmann/json.hpp nlohmann-json3-dev)
sard_find(tiff tiffio.h libtiff-dev libtiff.a tiff)
sard_find(jpeg jpeglib.h libjpeg62-turbo-dev libjpeg.a jpeg)
sard_find(png png.h libpng-dev libpng16.a png)
sard_find(webp webp/decode.h libwebp-dev libwebp.a webp)
sard_find(webpdemux webp/demux.h libwebp-dev libwebpdemux.a webpdemux)
find_library(SARD_DEFLATE libdeflate.a) # Debian's libtiff.a calls it.

# dagre lays out the report's graph, in the browser. It is the same file for every processor.
find_file(SARD_DAGRE dagre.min.js PATHS /usr/share/nodejs/dagre/dist NO_CMAKE_FIND_ROOT_PATH)
if(NOT SARD_DAGRE)
  list(APPEND missing "  dagre (dagre.min.js), in node-dagre-layout. Or set SARD_DAGRE to npm's")
endif()

if(missing)
  list(JOIN missing "\n" missing)
  message(FATAL_ERROR "Sard needs these libraries. Install the Debian packages that are named, "
                      "or your system's own:\n${missing}\n")
endif()

set(SARD_DAGRE_PACKAGES node-dagre-layout node-graphlibrary node-lodash) # All are in that file.
foreach(package IN LISTS SARD_DAGRE_PACKAGES)
  sard_add_notice(${package})
endforeach()
if(SARD_DEFLATE)
  sard_add_notice(libdeflate-dev)
  target_link_libraries(sard::tiff INTERFACE ${SARD_DEFLATE})
endif()
target_link_libraries(sard::tiff INTERFACE sard::jpeg sard::zlib)
target_link_libraries(sard::png INTERFACE sard::zlib)
target_link_libraries(sard::webpdemux INTERFACE sard::webp)
if(WIN32)
  target_compile_definitions(sard::utf8proc INTERFACE UTF8PROC_STATIC)
endif()
