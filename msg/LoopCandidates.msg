# One for each keyframe, complete in itself. The recognizer expects one Verdict in return.
View query
LoopCandidate[<=3] candidates
string purpose                        # mapping, localizing or one_picture
string reason                         # why there are no candidates, if there are none
uint32 map_frame                      # the origin in which poses are reported
bool at_rest
geometry_msgs/Pose[<=1] base_t_camera
string anchor                         # the TF frame that the map was surveyed in, if it was
string odom_frame
