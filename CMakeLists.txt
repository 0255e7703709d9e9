# colcon builds the whole package from this file. setup.py runs it too, for the messages alone.
cmake_minimum_required(VERSION 3.21)
project(displace_ros C CXX)

set(message_packages std_msgs geometry_msgs sensor_msgs)
foreach(package ament_cmake ament_cmake_python rosidl_default_generators ${message_packages})
  find_package(${package} REQUIRED)
endforeach()
include(cmake/ros_wheels.cmake)

if(DISPLACE_WHEEL)
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${message_packages})

if(DISPLACE_WHEEL)
  load_type_support_on_import()
endif()

# rosidl has already called ament_python_install_package() with this name.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE PATTERN "*.so" EXCLUDE PATTERN "msg" EXCLUDE PATTERN "srv" EXCLUDE)
install(DIRECTORY scripts/ DESTINATION lib/${PROJECT_NAME} USE_SOURCE_PERMISSIONS)
install(PROGRAMS scripts/displace DESTINATION bin)
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME})
install(FILES ${PROJECT_NAME}/ros/fastdds_images.xml DESTINATION share/${PROJECT_NAME}/config)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
