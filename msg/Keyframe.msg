# A SLAM stack's own keyframe. Only the header, the id and one of the two pictures are needed.
std_msgs/Header header                # the picture's stamp and optical frame
uint64 id                             # the stack's id, reported back in loops; one that goes down starts a new session
string source                         # names the robot and camera, if there are several
sensor_msgs/Image image
sensor_msgs/CompressedImage compressed_image
sensor_msgs/CameraInfo camera_info
sensor_msgs/Image depth               # 16UC1 in mm or 32FC1 in m, over the picture's field of view
sensor_msgs/PointCloud2 landmarks     # in the optical frame, or in odom_frame
geometry_msgs/Pose[<=1] odom_t_camera # the optical frame in the stack's odometry frame
string odom_frame
