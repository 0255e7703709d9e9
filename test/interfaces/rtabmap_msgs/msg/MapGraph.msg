std_msgs/Header header
geometry_msgs/Transform map_to_odom
int32[] poses_id
geometry_msgs/Pose[] poses
Link[] links
