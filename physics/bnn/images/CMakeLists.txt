target_sources(millrace_bnn_host PRIVATE
  array_file.cpp array_header.cpp array_images.cpp decode.cpp folder_catalog.cpp image_set.cpp jpeg.cpp labels.cpp
  list_catalog.cpp png.cpp prepare.cpp resize.cpp text_labels.cpp)
set_source_files_properties(resize.cpp TARGET_DIRECTORY millrace_bnn_host PROPERTIES COMPILE_OPTIONS -O3)

foreach(codec IN ITEMS JPEG PNG)
  if(MILLRACE_HAVE_${codec})
    target_link_libraries(millrace_bnn_host PRIVATE ${codec}::${codec})
  endif()
  string(TOLOWER ${codec}.cpp source)
  set_source_files_properties(${source} TARGET_DIRECTORY millrace_bnn_host PROPERTIES
    COMPILE_DEFINITIONS MILLRACE_HAVE_${codec}=$<BOOL:${MILLRACE_HAVE_${codec}}>)
endforeach()
