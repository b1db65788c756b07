cmake_minimum_required(VERSION 3.10)
project(solve CXX)

find_package(gemmtune REQUIRED)
add_executable(solve solve.cpp)
target_link_libraries(solve gemmtune::gemmtune)
