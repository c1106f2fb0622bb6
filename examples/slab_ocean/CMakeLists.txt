# Copy this folder to start a forcing of your own: cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/millrace/is
if(NOT TARGET millrace::atmosphere)
  cmake_minimum_required(VERSION 3.22)
  project(SlabOcean LANGUAGES CXX)
  find_package(Millrace 0.1 REQUIRED COMPONENTS atmosphere)
endif()

millrace_add_app(millrace-slab-ocean SOURCES main.cpp LIBRARIES millrace::atmosphere)
