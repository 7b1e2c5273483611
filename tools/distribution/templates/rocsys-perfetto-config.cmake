if(NOT TARGET rocsys-perfetto::rocsys-perfetto)
  # The real folder, because /lib is often a link to /usr/lib.
  get_filename_component(_rocsys_here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_rocsys_prefix "${_rocsys_here}/@{to_prefix}" ABSOLUTE)
  add_library(rocsys-perfetto::rocsys-perfetto SHARED IMPORTED)
  set_target_properties(rocsys-perfetto::rocsys-perfetto PROPERTIES
    IMPORTED_LOCATION "${_rocsys_prefix}/@{libraries}/@{soname}"
    IMPORTED_SONAME "@{soname}"
    INTERFACE_INCLUDE_DIRECTORIES "${_rocsys_prefix}/include")
  unset(_rocsys_here)
  unset(_rocsys_prefix)
endif()
