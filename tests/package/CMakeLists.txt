# A project that knows Hansa only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

find_package(hansa 0.1 REQUIRED)

# Every installed header compiles with nothing but what was installed.
get_target_property(include_folder hansa::hansa INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB_RECURSE includes RELATIVE ${include_folder} ${include_folder}/hansa/*.h)
list(TRANSFORM includes REPLACE ".+" "#include <\\0>\n")
file(WRITE ${PROJECT_BINARY_DIR}/all_headers.cc ${includes})

add_library(user_code OBJECT user.cc ${PROJECT_BINARY_DIR}/all_headers.cc)
set_target_properties(user_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(user_code PRIVATE hansa::hansa)

add_executable(user $<TARGET_OBJECTS:user_code>)
target_link_libraries(user PRIVATE hansa::hansa)

# This links only if all of the library is position-independent and the package names all it needs.
add_library(plugin MODULE $<TARGET_OBJECTS:user_code>)
target_link_libraries(plugin PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,hansa::hansa>)
target_link_options(plugin PRIVATE LINKER:--no-undefined)
