# The query, which is the newer keyframe, shows the place that the match shows.
uint8 POSE_NONE=0       # the place is sure, but the pose is not, or there are no intrinsics
uint8 POSE_ROTATION=1   # the cameras are too near each other for a direction; the position is 0
uint8 POSE_DIRECTION=2  # the position has length 1
uint8 POSE_METRIC=3     # the position is in metres

KeyframeId query
KeyframeId match
float64 score           # confidence, from 0 to 1
uint32 inliers          # keypoint matches that RANSAC confirmed
uint8 pose_kind

# The pose of the query's optical frame (query.header.frame_id) expressed in the match's
# (match.header.frame_id): it takes a point from the query's coordinates to the match's.
# The covariance is ordered x, y, z, rotation about x, y, z, all along the match's axes.
# What is unknown has a variance of 1e6.
geometry_msgs/PoseWithCovariance match_t_query
uint32 pose_inliers
