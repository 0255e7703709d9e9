std_msgs/Header header  # the picture's own stamp and optical frame
uint64 id               # the SLAM stack's id if from_host, else the same as number
bool from_host
uint64 number           # the frame's number in the map; never used twice
uint32 session          # a stack's ids mean something only within one session
string source
