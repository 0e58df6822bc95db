# Compiler settings for the whole tree.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

add_compile_definitions(_GNU_SOURCE SOFTHCA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla)
if(SOFTHCA_WERROR)
  add_compile_options(-Werror)
endif()

if(SOFTHCA_SANITIZE)
  add_compile_options(-fsanitize=${SOFTHCA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SOFTHCA_SANITIZE})
endif()

set(SOFTHCA_USE_LTO OFF)
if(SOFTHCA_LTO AND NOT SOFTHCA_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT SOFTHCA_USE_LTO)
endif()
