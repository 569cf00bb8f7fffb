# The C++ of the .proto files. Its headers are private to the libraries, and are never installed.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB_RECURSE all_protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/hansa/*.proto)
add_custom_target(protos)

# Compiles FILES into `target`. With GRPC_PLUGIN, it also compiles their services.
function(hansa_add_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" GRPC_PLUGIN FILES)
  if(NOT arg_FILES)
    return()
  endif()
  string(REPLACE "${PROJECT_SOURCE_DIR}/src/" "${generated}/" paths "${arg_FILES}")
  list(TRANSFORM paths REPLACE "\\.proto$" ".pb" OUTPUT_VARIABLE stems)
  set(flags --cpp_out=${generated})
  if(arg_GRPC_PLUGIN)
    list(TRANSFORM paths REPLACE "\\.proto$" ".grpc.pb")
    list(APPEND stems ${paths})
    list(APPEND flags --grpc_out=${generated} --plugin=protoc-gen-grpc=${arg_GRPC_PLUGIN})
  endif()
  list(TRANSFORM stems APPEND .cc OUTPUT_VARIABLE sources)
  list(TRANSFORM stems APPEND .h OUTPUT_VARIABLE headers)
  add_custom_command(OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc ${flags} --proto_path=${PROJECT_SOURCE_DIR}/src
            --proto_path=${Protobuf_INCLUDE_DIR} ${arg_FILES}
    DEPENDS ${arg_FILES} VERBATIM)
  add_custom_target(${target}_protos DEPENDS ${headers})
  add_dependencies(protos ${target}_protos)
  add_dependencies(${target} ${target}_protos)
  target_sources(${target} PRIVATE ${sources})
endfunction()

set(core_protos ${all_protos})
list(FILTER core_protos EXCLUDE REGEX ${rpc_folders})
hansa_add_protos(hansa FILES ${core_protos})
target_include_directories(hansa SYSTEM PRIVATE ${generated})
target_link_libraries(hansa PRIVATE protobuf::libprotobuf)
