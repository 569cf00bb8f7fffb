# The installed package: `find_package(hansa)` gives the target `hansa::hansa`.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hansa)

install(TARGETS hansa EXPORT hansa-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS hansa_cli)
install(DIRECTORY src/hansa TYPE INCLUDE FILES_MATCHING PATTERN "*.h" PATTERN wire EXCLUDE
        REGEX "/hansa/(rpc|sites|tff/worker)$" EXCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT hansa-targets NAMESPACE hansa:: DESTINATION ${package_folder})

write_basic_package_version_file(hansa-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/hansa-config.cmake cmake/string-libraries.cmake
              ${PROJECT_BINARY_DIR}/hansa-config-version.cmake
        DESTINATION ${package_folder})
