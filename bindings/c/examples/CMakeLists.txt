cmake_minimum_required(VERSION 3.16)
project(foldsmith_examples C CXX)

find_package(foldsmith 0.1 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_executable(tour tour.c)
target_link_libraries(tour PRIVATE foldsmith::foldsmith)

add_executable(openmp openmp.cpp)
target_compile_features(openmp PRIVATE cxx_std_17)
target_link_libraries(openmp PRIVATE foldsmith::static OpenMP::OpenMP_CXX)
