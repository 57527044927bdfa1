# Builds the tests once shared and once static: against an installed library, or with -DFROM_SOURCE=ON
# against the checkout.
cmake_minimum_required(VERSION 3.18)
project(perfcore-c-tests C CXX)
if(FROM_SOURCE)
  include(FetchContent)
  FetchContent_Declare(perfcore SOURCE_DIR "${PROJECT_SOURCE_DIR}/..")
  FetchContent_MakeAvailable(perfcore)
else()
  find_package(perfcore 0.1 REQUIRED)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-O1 -g -Wall -Wextra -pedantic -Werror)

foreach(library perfcore static)
  add_executable(portable-${library} portable.c workload.c)
  add_executable(self_profile-${library} examples/self_profile.cpp)
  target_link_libraries(portable-${library} perfcore::${library})
  target_link_libraries(self_profile-${library} perfcore::${library})
endforeach()
