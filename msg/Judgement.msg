KeyframeId match
string reason   # accepted, or the stage that refused
float64 score
uint32 inliers
