# One keyframe with all that the map holds of it. An array of at most one is empty when unknown.
KeyframeId keyframe
uint32 step                            # how often the scene has changed since the session began
int64 place                            # (session << 32) + step of the keyframe that first saw this place
sensor_msgs/CameraInfo[<=1] camera     # of the stored picture
geometry_msgs/Pose[<=1] odom_t_camera
float64 travelled_m
geometry_msgs/Pose[<=1] map_t_camera
uint32 map_frame                       # the session whose origin map_t_camera has
uint8[] jpeg                           # empty for a picture that shows nothing
int8[] tokens                          # token_rows x token_columns x width, each of length 127
uint16 token_rows
uint16 token_columns
uint8[] depth_png                      # 16 bits; metres = 0.05 * exp(0.002 * value), and 0 is unknown
float32[] landmarks                    # x y z, in the optical frame
uint8[] fixed                          # a row-major mask over the picture: 1 for what is fixed to the camera
uint16 fixed_rows
