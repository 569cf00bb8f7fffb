# The fuzzers are a project of their own, since libFuzzer needs Clang. They compile the loaders and
# what those build, with coverage and sanitizers, and take the rest from the installed library.
cmake_minimum_required(VERSION 3.25)
project(hansa_fuzzers LANGUAGES C CXX)

find_package(hansa REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(library ${root}/src/hansa)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${library}/formats/*.cc ${library}/types/*.cc)
list(APPEND sources fmt_instance.cc ${root}/cli/printers/describe.cc
  ${library}/data/readers/npy.cc ${library}/data/readers/tf_example.cc
  ${library}/graph/graph.cc ${library}/graph/library.cc ${library}/graph/node.cc
  ${library}/graph/topology.cc ${library}/ir/expr.cc ${library}/ir/intrinsic.cc
  ${library}/local/graph_program.cc ${library}/tensor/buffer.cc ${library}/tensor/block_pool.cc
  ${library}/tensor/shape.cc ${library}/tensor/tensor.cc)
add_library(loaders OBJECT ${sources})
target_include_directories(loaders PUBLIC ${root}/src ${root})
target_include_directories(loaders SYSTEM PRIVATE ${HANSA_GENERATED})
target_compile_options(loaders PUBLIC -O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(loaders PUBLIC ${sanitizers})
target_link_libraries(loaders PUBLIC hansa::hansa)

file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE loaders)
endforeach()
