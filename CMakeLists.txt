cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(cmake/check-packages.cmake)
endif()
project(hansa VERSION 0.1.0 LANGUAGES C CXX)

option(HANSA_BUILD_TESTS "Offer the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HANSA_BUILD_PYTHON "Offer the Python module; Python_EXECUTABLE must have nanobind" OFF)
option(HANSA_USE_GRPC "Build hansa serve, join, worker and certs, if gRPC is installed" ON)
option(HANSA_USE_MPI "Build the plugin for mpirun and srun, if MPI is installed" ON)

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# cmake/hansa-config.cmake repeats those that the installed library links.
find_package(CLI11 REQUIRED)
find_package(dnnl REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Protobuf REQUIRED)
find_package(TBB REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
include(cmake/string-libraries.cmake)
include(cmake/precompiled-headers.cmake)

# Contraction stays off so that a result depends on the source, not on the optimiser's choices.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

# What cmake/rpc.cmake builds, apart from the core library.
set(rpc_folders "/src/hansa/(rpc|sites|tff/worker)/")

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/hansa/*.cc)
list(FILTER library_sources EXCLUDE REGEX ${rpc_folders})
add_library(hansa STATIC ${library_sources})
add_library(hansa::hansa ALIAS hansa)
set_target_properties(hansa PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(hansa PUBLIC cxx_std_20)
# Otherwise position-independent code may not inline one exported function into another.
target_compile_options(hansa PRIVATE -fno-semantic-interposition)
target_include_directories(hansa PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(hansa
  PUBLIC fmt::fmt
  PRIVATE DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX TBB::tbb tomlplusplus::tomlplusplus ZLIB::ZLIB
          ${CMAKE_DL_LIBS}
          hansa::farmhash hansa::highwayhash hansa::re2 hansa::sodium
          hansa::csv hansa::hdf5 hansa::sqlite3 hansa::utf8proc hansa::zip
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Nearly every source includes these, so a change to them rebuilds all in any case.
hansa_precompile(hansa <hansa/graph/builder.h> <hansa/graph/op.h> <hansa/types/value.h>)
set_source_files_properties(src/hansa/base/version.cc
  PROPERTIES COMPILE_DEFINITIONS HANSA_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)
# This code runs once a round at most, so it is built for a short compile.
set(setup_sources ${library_sources})
list(FILTER setup_sources INCLUDE REGEX "/src/hansa/(aggregators|analytics|backends/xla/(hlo|lowerings|tracing)|autodiff|compiler|ir|language|learning|local|program|report|run|templates|tff)/")
set_source_files_properties(${setup_sources} PROPERTIES COMPILE_OPTIONS -O1)
include(cmake/protos.cmake)
include(cmake/report-page.cmake)

file(GLOB printer_sources CONFIGURE_DEPENDS cli/printers/*.cc)
add_library(hansa_printers STATIC ${printer_sources})
target_include_directories(hansa_printers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(hansa_printers PUBLIC hansa)

# All that the programs `hansa` and `hansa-rpc` share.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER cli_sources EXCLUDE REGEX "/cli/forward\\.cc$")
add_library(hansa_commands OBJECT ${cli_sources})
target_include_directories(hansa_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(hansa_commands PUBLIC hansa_printers CLI11::CLI11)
# Parsing a command line takes no time, and optimising CLI11's templates takes a lot.
target_compile_options(hansa_commands PUBLIC -O0)
hansa_precompile(hansa_commands <CLI/CLI.hpp>)

add_executable(hansa_cli cli/forward.cc)
set_target_properties(hansa_cli PROPERTIES OUTPUT_NAME hansa)
target_link_libraries(hansa_cli PRIVATE hansa_commands)

include(cmake/rpc.cmake)
include(cmake/mpi.cmake)
include(cmake/install.cmake)

if(HANSA_BUILD_PYTHON)
  include(cmake/python.cmake)
endif()

if(HANSA_BUILD_TESTS)
  include(cmake/programs.cmake)
  enable_testing()
  add_subdirectory(tests)
endif()
