# The optional part that needs gRPC: the library `hansa_rpc`, and the program `hansa-rpc`, to which
# `hansa` hands serve, join, worker and certs. So no other command waits for gRPC's fifty libraries
# to load, or shares a process with them and with TensorFlow's own copies.
if(NOT HANSA_USE_GRPC)
  return()
endif()

# Debian's CMake package for gRPC insists on the plugins of other languages.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(grpc QUIET IMPORTED_TARGET grpc++)
endif()
find_program(grpc_plugin grpc_cpp_plugin)
find_package(OpenSSL 3 QUIET)
if(NOT grpc_FOUND OR NOT grpc_plugin OR NOT OPENSSL_FOUND)
  message(STATUS "Leaving out hansa serve, join, approve, worker and certs. On Debian they need: "
                 "libgrpc++-dev libssl-dev pkgconf protobuf-compiler-grpc")
  return()
endif()

file(GLOB_RECURSE rpc_sources CONFIGURE_DEPENDS src/hansa/*.cc)
list(FILTER rpc_sources INCLUDE REGEX ${rpc_folders})
add_library(hansa_rpc STATIC ${rpc_sources})
target_include_directories(hansa_rpc SYSTEM PUBLIC ${generated})
target_link_libraries(hansa_rpc
  PUBLIC hansa PkgConfig::grpc protobuf::libprotobuf OpenSSL::SSL hansa::sodium
  PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
hansa_precompile(hansa_rpc <grpcpp/grpcpp.h> <google/protobuf/message.h>)
set(rpc_protos ${all_protos})
list(FILTER rpc_protos INCLUDE REGEX ${rpc_folders})
hansa_add_protos(hansa_rpc GRPC_PLUGIN ${grpc_plugin} FILES ${rpc_protos})

file(GLOB rpc_cli_sources CONFIGURE_DEPENDS cli/rpc/*.cc)
add_executable(hansa_rpc_cli ${rpc_cli_sources})
set_target_properties(hansa_rpc_cli PROPERTIES OUTPUT_NAME hansa-rpc)
target_link_libraries(hansa_rpc_cli PRIVATE hansa_commands hansa_rpc)
hansa_precompile(hansa_rpc_cli <CLI/CLI.hpp>)
add_dependencies(hansa_cli hansa_rpc_cli)

if(SKBUILD)
  install(TARGETS hansa_rpc_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS hansa_rpc_cli)
endif()
