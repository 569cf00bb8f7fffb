# Each example and each benchmark is a program named after its file, in build/bin/.
find_package(benchmark REQUIRED)

# The target `group` builds every file that matches `pattern`. Further arguments are libraries.
function(add_programs group pattern)
  add_custom_target(${group})
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE hansa ${ARGN})
    add_dependencies(${group} ${name})
  endforeach()
endfunction()

add_programs(examples examples/*.cc)
add_programs(benchmarks benchmarks/*_bench.cc benchmark::benchmark_main)
# Highway includes that source again, by its path from the project's root.
target_include_directories(peak_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(peak_bench PRIVATE hwy::hwy)
