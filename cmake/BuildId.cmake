# softhca_build_id(TARGET MODULE...)
#
# Gives TARGET "build_id.h", which defines SOFTHCA_DIGEST as a digest of the modules' headers.
# The build runs this file as a script whenever one of them changes.

if(CMAKE_SCRIPT_MODE_FILE)
  set(digests "")
  foreach(header IN LISTS HEADERS)
    file(SHA256 ${header} digest)
    string(APPEND digests ${digest})
  endforeach()
  string(SHA256 digest "${digests}")
  string(SUBSTRING ${digest} 0 16 digest)
  file(WRITE ${OUTPUT} "#define SOFTHCA_DIGEST \"${digest}\"\n")
  return()
endif()

function(softhca_build_id target)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.h" OUTPUT_VARIABLE patterns)
  file(GLOB headers CONFIGURE_DEPENDS ${patterns})
  set(folder ${PROJECT_BINARY_DIR}/generated)
  add_custom_command(
    OUTPUT ${folder}/build_id.h
    COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${folder}/build_id.h
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${headers} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMENT "Digesting the shared headers"
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/build_id.h)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
