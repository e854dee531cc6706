cmake_minimum_required(VERSION 3.16)
project(kuring_examples C CXX)

find_package(kuring 0.1 REQUIRED)

add_executable(ticks ticks.c)
target_link_libraries(ticks PRIVATE kuring::kuring)

add_executable(gateway gateway.cpp)
target_compile_features(gateway PRIVATE cxx_std_20)
target_link_libraries(gateway PRIVATE kuring::static)
