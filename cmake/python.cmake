# The extension module `hansa._core` and its type stubs, as the target `python_module`.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no headers. On Debian: apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(bindings ${PROJECT_SOURCE_DIR}/python/bindings)
set(staged ${PROJECT_BINARY_DIR}/python)

file(GLOB binding_sources CONFIGURE_DEPENDS ${bindings}/*.cc)
nanobind_add_module(_core NB_DOMAIN hansa NB_SUPPRESS_WARNINGS NOMINSIZE ${binding_sources})
set_target_properties(_core PROPERTIES
  EXCLUDE_FROM_ALL ON LIBRARY_OUTPUT_DIRECTORY ${staged}/hansa LINK_DEPENDS ${bindings}/exports.map)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/python)
target_link_libraries(_core PRIVATE hansa)
# The bindings only pass calls on, so compiling them quickly matters more.
target_compile_options(_core PRIVATE -O1)
# TensorFlow and PyTorch bring their own copies of libraries that Hansa uses.
target_link_options(_core PRIVATE LINKER:--version-script=${bindings}/exports.map)
hansa_precompile(_core <nanobind/nanobind.h> <nanobind/stl/function.h> <nanobind/stl/map.h>
  <nanobind/stl/optional.h> <nanobind/stl/pair.h> <nanobind/stl/shared_ptr.h>
  <nanobind/stl/string.h> <nanobind/stl/string_view.h> <nanobind/stl/tuple.h>
  <nanobind/stl/vector.h>)

add_custom_command(OUTPUT ${staged}/hansa/_core/__init__.pyi
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${staged}/hansa/_core
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH
          ${Python_EXECUTABLE} ${NB_DIR}/stubgen.py --quiet --recursive --import ${staged}
          --module hansa._core --output-dir ${staged}/hansa
  DEPENDS _core VERBATIM)
add_custom_target(python_module DEPENDS ${staged}/hansa/_core/__init__.pyi)

if(SKBUILD)
  install(TARGETS _core DESTINATION hansa COMPONENT python)
  install(DIRECTORY ${staged}/hansa/_core DESTINATION hansa COMPONENT python)
  install(TARGETS hansa_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # With these links, PYTHONPATH=python uses the sources as they are.
  set(package ${PROJECT_SOURCE_DIR}/python/hansa)
  add_custom_command(TARGET python_module POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:_core> ${package}/$<TARGET_FILE_NAME:_core>
    COMMAND ${CMAKE_COMMAND} -E create_symlink ${staged}/hansa/_core ${package}/_core VERBATIM)
  if(TARGET hansa_mpi)
    add_dependencies(python_module hansa_mpi)
    add_custom_command(TARGET python_module POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
      $<TARGET_FILE:hansa_mpi> ${staged}/hansa/$<TARGET_FILE_NAME:hansa_mpi> VERBATIM)
  endif()
endif()
