# Compiler settings for the whole tree.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

add_compile_definitions(_GNU_SOURCE SOFTHCA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla)
# For the data path: a prefetch that takes the line for writing; small structures cleared and
# copied without `rep`, which is slow to start; and no wide loads of fields that were just stored.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND SOFTHCA_LTO)
    set(strategy vector_loop:256:noalign,libcall:-1:noalign)
    set(tuning -mmemset-strategy=${strategy} -mmemcpy-strategy=${strategy} -fno-tree-slp-vectorize)
    add_compile_options(${tuning})
    add_link_options(${tuning})
  endif()
endif()
if(SOFTHCA_WERROR)
  add_compile_options(-Werror)
endif()

if(SOFTHCA_SANITIZE)
  add_compile_options(-O1 -fsanitize=${SOFTHCA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SOFTHCA_SANITIZE})
endif()

set(SOFTHCA_USE_LTO OFF)
if(SOFTHCA_LTO AND NOT SOFTHCA_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT SOFTHCA_USE_LTO)
endif()
