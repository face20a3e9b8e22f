find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

# Joined files compile in half the time, which is most of what `pip install` waits for. The linter
# needs them apart, so in CI it is the sanitizers' build that shows a clash of names.
if(SKBUILD OR SARD_INSTRUMENT)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 6)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(sard_python STABLE_ABI NB_DOMAIN sard NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(sard_python PRIVATE sard Python::NumPy)
target_compile_definitions(sard_python PRIVATE SARD_VERSION="${PROJECT_VERSION}")
set_target_properties(sard_python PROPERTIES OUTPUT_NAME _core)
if(SARD_INSTRUMENT STREQUAL "asan") # It only brings the operator tests to the library.
  target_compile_options(sard_python PRIVATE -O0 -fno-sanitize=undefined,fuzzer-no-link)
endif()

if(NOT SKBUILD)
  # With <build>/python on PYTHONPATH, `import sard` works, and edits to the sources show at once.
  set(package ${PROJECT_BINARY_DIR}/python/sard)
  set_target_properties(sard_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sard
       sard/*.py sard/*.pyi sard/py.typed sard/PKG-INFO)
  foreach(module IN LISTS modules)
    cmake_path(GET module PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package}/${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sard/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  # The library in place of ONNX Runtime's lies where it does in a wheel.
  foreach(folder IN ITEMS ${package}/onnxruntime/lib ${package}/onnxruntime/capi)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sard/libonnxruntime.so
         ${folder}/libonnxruntime.so SYMBOLIC)
  endforeach()
  # In a wheel, pip writes these commands.
  foreach(name chat score)
    file(GENERATE OUTPUT $<TARGET_FILE_DIR:sard_cli>/sard-${name}
         CONTENT "#!${Python_EXECUTABLE}\nfrom sard._${name}_command import main\nraise SystemExit(main())\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()
