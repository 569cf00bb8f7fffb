find_package(GTest REQUIRED)

# Tests spend their time in the library, so they are built for a short compile.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC hansa_printers GTest::gmock PRIVATE ZLIB::ZLIB)
hansa_precompile(test_support <gmock/gmock.h>)

# What `make test` builds.
add_custom_target(test_programs)
add_dependencies(test_programs hansa_cli)

# One program per folder, such as build/bin/backends_test for tests/backends/.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
set(rpc_test_folders rpc sites tff)
if(NOT TARGET hansa_rpc)
  list(REMOVE_ITEM test_folders rpc sites)
  set(rpc_test_folders)
endif()
foreach(folder IN LISTS test_folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT TARGET hansa_rpc)
    list(FILTER sources EXCLUDE REGEX "/tff/worker/")
  endif()
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support GTest::gtest_main)
  target_precompile_headers(${folder}_test REUSE_FROM test_support)
  target_compile_options(${folder}_test PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  if(folder IN_LIST rpc_test_folders)
    target_link_libraries(${folder}_test PRIVATE hansa_rpc)
    target_compile_definitions(${folder}_test PRIVATE HANSA_PROGRAM="$<TARGET_FILE:hansa_cli>")
    add_dependencies(${folder}_test hansa_cli)
  endif()
  if(NOT folder STREQUAL "conformance")
    add_dependencies(test_programs ${folder}_test)
  endif()
endforeach()

# Their time goes to convolutions by definition, which are the reference.
set_source_files_properties(backends/cpu/kernels/conv_support.cc backends/cpu/kernels/support.cc
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# These tests write the files that they read with the formats' own libraries.
target_link_libraries(data_test PRIVATE hansa::hdf5 hansa::sqlite3 hansa::zip)
target_compile_definitions(data_test PRIVATE HANSA_DATA_TESTS="${CMAKE_CURRENT_SOURCE_DIR}/data")

add_executable(write_samples EXCLUDE_FROM_ALL samples/write_samples.cc)
target_link_libraries(write_samples PRIVATE test_support)
target_compile_definitions(docs_test PRIVATE HANSA_DOCS="${PROJECT_SOURCE_DIR}/docs")

foreach(folder IN ITEMS program run)
  target_compile_definitions(${folder}_test PRIVATE HANSA_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/run/samples")
endforeach()

if(TARGET cli_test)
  add_library(faults MODULE EXCLUDE_FROM_ALL support/preload/faults.cc)
  target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(cli_test hansa_cli faults)
  target_compile_definitions(cli_test PRIVATE
    HANSA_PROGRAM="$<TARGET_FILE:hansa_cli>" HANSA_EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
    HANSA_FAULTS="$<TARGET_FILE:faults>")
endif()

if(TARGET hansa_mpi AND MPIEXEC_EXECUTABLE)
  add_dependencies(ranks_test hansa_cli)
  target_compile_definitions(ranks_test PRIVATE
    HANSA_PROGRAM="$<TARGET_FILE:hansa_cli>" HANSA_MPIRUN="${MPIEXEC_EXECUTABLE}")
else()
  set_source_files_properties(ranks/mpirun_test.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()

# These need TensorFlow: Hansa's side of the comparison, and the checks of the second engine.
add_executable(compare_driver EXCLUDE_FROM_ALL tensorflow/driver.cc)
target_link_libraries(compare_driver PRIVATE hansa)
add_executable(engine_checks EXCLUDE_FROM_ALL tensorflow/engine_checks.cc)
target_link_libraries(engine_checks PRIVATE test_support GTest::gtest_main)

# These need XLA's CPU plugin. The mock stands in for a GPU's plugin and for its driver.
file(GLOB xla_sources CONFIGURE_DEPENDS xla/*.cc)
add_executable(xla_checks EXCLUDE_FROM_ALL ${xla_sources})
target_link_libraries(xla_checks PRIVATE test_support GTest::gtest_main)
target_precompile_headers(xla_checks REUSE_FROM test_support)
target_compile_options(xla_checks PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
add_library(mock_plugin MODULE EXCLUDE_FROM_ALL support/plugin/mock_plugin.cc)
target_include_directories(mock_plugin PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(mock_plugin PRIVATE LINKER:-soname,libcuda.so.1)
add_dependencies(backends_test mock_plugin)
set_source_files_properties(backends/xla/pjrt/open_client_test.cc
  PROPERTIES COMPILE_DEFINITIONS HANSA_MOCK_PLUGIN="$<TARGET_FILE:mock_plugin>")

add_test(NAME package COMMAND ${CMAKE_COMMAND}
  -D BUILD=${PROJECT_BINARY_DIR} -D SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/outside
  -D GENERATOR=${CMAKE_GENERATOR} -D COMPILER=${CMAKE_CXX_COMPILER} -D FLAGS=${CMAKE_CXX_FLAGS}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)
# Builds what is installed, and runs that test alone.
add_custom_target(check_package COMMAND ${CMAKE_CTEST_COMMAND} --output-on-failure -R "^package$"
  DEPENDS hansa_cli VERBATIM)
