cmake_minimum_required(VERSION 3.18)
project(acme C)
find_package(Stitch REQUIRED)

stitch_add_plugin(acme SOURCES acme.c KERNELS kernels.cu DEPENDS axpy.h)
install(TARGETS acme DESTINATION "${STITCH_PLUGIN_DIR}")
