sard_find(cli11 CLI/CLI.hpp libcli11-dev)
sard_find(json nlohmann/json.hpp nlohmann-json3-dev)
sard_find(tiff tiffio.h libtiff-dev tiff)
sard_find(deflate libdeflate.h libdeflate-dev deflate) # For libtiff.
sard_find(jpeg jpeglib.h libjpeg62-turbo-dev jpeg)
sard_find(png png.h libpng-dev png)
sard_find(webpdemux webp/demux.h libwebp-dev webpdemux)
sard_find(webp webp/decode.h libwebp-dev webp)

# Each file in commands/ registers its own command.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(sard_cli ${sources})
set_target_properties(sard_cli PROPERTIES OUTPUT_NAME sard)
target_include_directories(sard_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(sard_cli PRIVATE SARD_VERSION="${PROJECT_VERSION}")
target_link_libraries(sard_cli PRIVATE sard::cli11 sard::fmt sard::json sard::utf8proc)
# These are archives, so each comes before those that it calls.
target_link_libraries(sard_cli PRIVATE sard::tiff sard::deflate sard::jpeg sard::png sard::zlib
                                       sard::webpdemux sard::webp)
# These run once, and optimising their libraries' templates takes longer than the rest together.
set_source_files_properties(main.cc json.cc PROPERTIES COMPILE_OPTIONS -O0
                                                       SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(sard_cli PRIVATE ${SARD_PRECOMPILED})
target_link_libraries(sard_cli PRIVATE sard)

if(NOT SKBUILD)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(sard_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS sard_cli)
endif()
