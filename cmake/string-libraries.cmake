# The libraries that Debian ships without a CMake package that works.

# Further arguments go to both searches.
function(hansa_find_library name header)
  if(TARGET hansa::${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED ${ARGN})
  find_library(${name}_LIBRARY ${name} REQUIRED ${ARGN})
  add_library(hansa::${name} UNKNOWN IMPORTED)
  set_target_properties(hansa::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

hansa_find_library(farmhash farmhash.h)
hansa_find_library(highwayhash highwayhash/sip_hash.h)
hansa_find_library(re2 re2/re2.h)
hansa_find_library(sodium sodium.h)
hansa_find_library(csv csv.h)
hansa_find_library(hdf5 hdf5.h PATH_SUFFIXES hdf5/serial)
hansa_find_library(sqlite3 sqlite3.h)
hansa_find_library(utf8proc utf8proc.h)
hansa_find_library(zip zip.h)
