# The answer to one LoopCandidates.
KeyframeId query
string purpose
string reason                                              # accepted, or the stage that refused
Judgement[] judgements
LoopClosure[<=1] loop
geometry_msgs/PoseWithCovarianceStamped[<=1] map_t_camera  # when localized
geometry_msgs/PoseWithCovarianceStamped[<=1] map_t_base    # when the camera's mounting is known too
geometry_msgs/Pose[<=1] odom_t_camera                      # the query's odometry, if the camera's mounting is known
string odom_frame
geometry_msgs/Pose[<=1] base_t_camera
string anchor                                              # the TF frame that the map was surveyed in, if it was
