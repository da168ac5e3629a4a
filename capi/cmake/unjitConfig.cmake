# After find_package(unjit), link unjit::unjit, which is the shared library, or unjit::static.
if(TARGET unjit::unjit)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
get_filename_component(_unjit_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(unjit::unjit UNKNOWN IMPORTED)
set_target_properties(unjit::unjit PROPERTIES
  IMPORTED_LOCATION "${_unjit_prefix}/lib/${CMAKE_SHARED_LIBRARY_PREFIX}unjit${CMAKE_SHARED_LIBRARY_SUFFIX}"
  INTERFACE_INCLUDE_DIRECTORIES "${_unjit_prefix}/include")

add_library(unjit::static STATIC IMPORTED)
set_target_properties(unjit::static PROPERTIES
  IMPORTED_LOCATION "${_unjit_prefix}/lib/${CMAKE_STATIC_LIBRARY_PREFIX}unjit${CMAKE_STATIC_LIBRARY_SUFFIX}"
  INTERFACE_INCLUDE_DIRECTORIES "${_unjit_prefix}/include"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS};m")

unset(_unjit_prefix)
