# pip cannot install Debian's packages, so a build for it starts by naming those that are missing.
option(HANSA_CHECK_PACKAGES "Stop if one of Debian's packages is missing" ON)
if(HANSA_CHECK_PACKAGES)
  execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/../tools/install-packages --missing library
    OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(missing)
    message(FATAL_ERROR "Building Hansa needs packages that pip cannot install. As root, run:\n"
      "  apt-get install ${missing}\n"
      "If you have these libraries from elsewhere, give pip "
      "--config-settings=cmake.define.HANSA_CHECK_PACKAGES=OFF.")
  endif()
endif()
