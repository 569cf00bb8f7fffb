# The installed package: `find_package(hansa)` gives the target `hansa::hansa`.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hansa)

install(TARGETS hansa EXPORT hansa-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS hansa_cli)
set(header_list ${PROJECT_SOURCE_DIR}/src/hansa/public_headers.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header_list})
file(STRINGS ${header_list} public_headers REGEX "^[^#]")
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/hansa/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/hansa/${folder})
endforeach()
install(FILES LICENSE TYPE DOC)
install(EXPORT hansa-targets NAMESPACE hansa:: DESTINATION ${package_folder})

write_basic_package_version_file(hansa-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/hansa-config.cmake cmake/string-libraries.cmake
              ${PROJECT_BINARY_DIR}/hansa-config-version.cmake
        DESTINATION ${package_folder})
