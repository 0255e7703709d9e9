# The answer to one LoopCandidates.
KeyframeId query
string purpose
string reason                                              # accepted, or the stage that refused
Judgement[] judgements
LoopClosure[<=1] loop
geometry_msgs/PoseWithCovarianceStamped[<=1] map_t_camera  # when localized
geometry_msgs/PoseWithCovarianceStamped[<=1] map_t_base    # when the camera's mounting is known too
