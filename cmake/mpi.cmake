# The optional plugin libhansa_mpi.so, which is loaded only under mpirun or srun. It is looked for
# beside the program or the Python module, and in ../lib and ../hansa from there.
if(NOT HANSA_USE_MPI)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Leaving out runs on several ranks. On Debian they need: libopenmpi-dev openmpi-bin")
  return()
endif()

add_library(hansa_mpi MODULE src/mpi/plugin.cc)
set_target_properties(hansa_mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(hansa_mpi PRIVATE src)
target_compile_definitions(hansa_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(hansa_mpi PRIVATE MPI::MPI_C)
add_dependencies(hansa_cli hansa_mpi)

if(SKBUILD)
  install(TARGETS hansa_mpi DESTINATION hansa COMPONENT python)
  install(TARGETS hansa_mpi DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT python)
else()
  install(TARGETS hansa_mpi DESTINATION lib)
endif()
