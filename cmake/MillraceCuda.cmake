# What Millrace asks of the CUDA toolkit. ./bootstrap runs this as a script before it builds Kokkos:
#   cmake -DNVCC=nvcc -DGPU=HOPPER90 -P MillraceCuda.cmake

cmake_policy(VERSION 3.22)

# Older ones cannot compile the std::variant of g++ 12 as C++20.
set(MILLRACE_OLDEST_CUDA 12.3)

# `architectures` are Kokkos's names, such as HOPPER90. Those of processors are passed over.
function(millrace_check_toolkit nvcc architectures)
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" _ "${banner}")
  set(version ${CMAKE_MATCH_1})
  if(version VERSION_LESS MILLRACE_OLDEST_CUDA)
    message(FATAL_ERROR "${nvcc} is of CUDA ${version}, and Millrace needs CUDA ${MILLRACE_OLDEST_CUDA} or later. "
      "Put a newer nvcc first on PATH.")
  endif()

  execute_process(COMMAND "${nvcc}" --list-gpu-arch OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listed}")
  list(SORT known COMPARE NATURAL)
  list(GET known 0 oldest)
  list(FILTER architectures INCLUDE REGEX "^(MAXWELL|PASCAL|VOLTA|TURING|AMPERE|ADA|HOPPER|BLACKWELL)[0-9]+$")
  foreach(gpu IN LISTS architectures)
    string(REGEX MATCH "[0-9]+" capability ${gpu})
    if(capability LESS oldest)
      message(FATAL_ERROR "CUDA ${version} no longer compiles for ${gpu} (sm_${capability}). Put the nvcc of "
        "CUDA ${MILLRACE_OLDEST_CUDA} to 12.9 first on PATH, or build for processors, without --cuda.")
    elseif(NOT capability IN_LIST known)
      message(FATAL_ERROR "CUDA ${version} does not yet compile for ${gpu} (sm_${capability}). "
        "Put a newer nvcc first on PATH.")
    endif()
  endforeach()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  millrace_check_toolkit("${NVCC}" "${GPU}")
endif()
