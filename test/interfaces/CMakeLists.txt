# The messages of one package that has no wheel: cmake -DPACKAGE=tf2_msgs. See ../stack_messages.py.
cmake_minimum_required(VERSION 3.21)
project(${PACKAGE} C CXX)

# sensor_msgs brings in what a service needs, so that ros_wheels.cmake mends that too.
foreach(package ament_cmake rosidl_default_generators std_msgs geometry_msgs sensor_msgs)
  find_package(${package} REQUIRED)
endforeach()
include(../../cmake/ros_wheels.cmake)

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/${PACKAGE}" ${PACKAGE}/*/*.*)
list(TRANSFORM interfaces PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/${PACKAGE}:")
rosidl_generate_interfaces(${PACKAGE} ${interfaces} DEPENDENCIES std_msgs geometry_msgs SKIP_INSTALL)
load_type_support_on_import()
