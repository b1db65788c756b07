# The package for find_package(gemmtune). Its targets are gemmtune::gemmtune, with CLBlast's interface, and
# gemmtune::blas. Only the first needs OpenCL's headers, so it is left out where they are missing.
get_filename_component(_gemmtune_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_gemmtune_import target library)
    if(NOT TARGET gemmtune::${target})
        add_library(gemmtune::${target} SHARED IMPORTED)
        set_target_properties(gemmtune::${target} PROPERTIES
            IMPORTED_LOCATION "${_gemmtune_prefix}/lib/lib${library}${CMAKE_SHARED_LIBRARY_SUFFIX}"
            INTERFACE_INCLUDE_DIRECTORIES "${_gemmtune_prefix}/include"
            INTERFACE_LINK_LIBRARIES "${ARGN}")
    endif()
endfunction()

_gemmtune_import(blas gemmtune_blas)
find_package(OpenCL QUIET)
if(OpenCL_FOUND)
    _gemmtune_import(gemmtune gemmtune OpenCL::OpenCL)
endif()
unset(_gemmtune_prefix)
