# softhca_module(NAME [OBJECT] [USES target...])
#
# Builds src/NAME as one target. It can include "OTHER/file.h" only where it uses OTHER, because
# each module's include path holds nothing but a link to its own folder.
function(softhca_module name)
  cmake_parse_arguments(ARG "OBJECT" "" "USES" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(view ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${folder} ${view}/${name} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(ARG_OBJECT)
    add_library(${name} OBJECT ${sources})
  else()
    add_library(${name} STATIC ${sources})
  endif()
  target_include_directories(${name} PUBLIC ${view} ${VERBS_INCLUDE_DIRS})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()
