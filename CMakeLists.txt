cmake_minimum_required(VERSION 3.18)
project(softhca VERSION 0.1.0 DESCRIPTION "An RDMA adapter in software" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(SOFTHCA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(SOFTHCA_WERROR "Treat warnings as errors" OFF)
option(SOFTHCA_LTO "Optimise across files, which the data path's speed depends on" ON)

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Module.cmake)

find_package(PkgConfig REQUIRED)
pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(UMAD REQUIRED libibumad)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(JSON REQUIRED IMPORTED_TARGET json-c)
pkg_check_modules(DW REQUIRED IMPORTED_TARGET libdw)

add_subdirectory(src)
add_subdirectory(examples)

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
