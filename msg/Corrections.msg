# New map poses for stored keyframes, from a pose graph. The recognizer saves them.
uint64[] numbers                    # as in KeyframeId
geometry_msgs/Pose[] map_t_cameras  # one for each
