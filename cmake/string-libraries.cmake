# The libraries of the string ops, and libsodium. Debian ships them without CMake packages.

function(hansa_find_library name header)
  if(TARGET hansa::${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(hansa::${name} UNKNOWN IMPORTED)
  set_target_properties(hansa::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

hansa_find_library(farmhash farmhash.h)
hansa_find_library(highwayhash highwayhash/sip_hash.h)
hansa_find_library(re2 re2/re2.h)
hansa_find_library(sodium sodium.h)
