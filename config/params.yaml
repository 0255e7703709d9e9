# Written by `displace params`. Copy it, and keep the lines that you change.
/**/place_recognizer:
  ros__parameters:
    # The most that odometry is off, as a share of the path driven; 1 turns the check off
    odometry_drift: 0.1
    # How far apart two views of one place may be, beyond that
    odometry_slack_m: 1.5
    # Messages of a camera that may wait; beyond it the oldest is dropped
    queue_size: 8
    # The frame_id of relocalized poses and of markers
    map_frame: "map"
    # The map to create or extend; if empty, the map lives in memory
    map_file: ""
    # Localization only reads the map; update localizes, and adds new looks of known places
    mode: "mapping"
    # References that a place keeps for one viewpoint, its whole first visit counting as one
    max_references: 2
    # Later visits' references are evicted to keep the map under this; 0 is no limit
    max_map_mb: 0.0
    # When the bag of words is sure, it narrows the search (shortlist) or spares the network (cascade)
    gate: "cascade"
    # For a new map: a file from `displace train words`; if empty, the shipped one
    words_file: ""
    # How a place's references rank it in the search
    place_scoring: "best"
    # For learned scoring: a file from `displace train displace`
    place_model: ""
    # The last query's share in the search, a moving average; 0.7 suits video
    query_smoothing: 0.0
    # Applied before describing; below 1 brightens. A map keeps the value that made it
    gamma: 1.0
    # The most recent keyframes of a session that cannot be a match
    min_loop_gap: 30
    # Nor can those of its last so many seconds
    min_loop_gap_s: 0.0
    # Nor, with odometry, those of its last so many metres
    min_loop_gap_m: 0.0
    # Keyframes that the search hands to the rerank
    shortlist_size: 6
    # A picture that is black where the camera should not look
    mask_file: ""
    # A satellite fix that is less sure than this is ignored
    max_fix_sigma_m: 50.0
    # The least time between keyframes picked from a stream
    keyframe_period_s: 0.2
    # With odometry, the distance that makes a new keyframe
    keyframe_distance_m: 0.3
    # With odometry, the turn that makes a new keyframe
    keyframe_angle_deg: 10.0
    # Without odometry, the scene's shift that does, in picture widths; 0 takes every picture
    keyframe_shift: 0.03
    # Whether pictures are undistorted; auto: rectified if stereo, or if the topic's name has `rect`
    pictures: "auto"
    # A preset (default, small, large, netvlad, gem), a file from `displace train`, or an ONNX file
    model: "default"
    # Where the network runs; auto: CUDA if there is one
    device: "auto"
    # On the CPU; auto: int8 on x86, else fp32
    precision: "auto"
    # CPU threads for the network
    threads: 1
    # A folder with the backbones' weights; if empty, they are downloaded once
    weights_dir: ""
    # The robot's frame, whose pose localization publishes
    base_frame: "base_link"
    # The optical frame in it: [x, y, z, qx, qy, qz, qw]; if empty, from TF at the picture's stamp
    # base_T_camera: []
    # With no odometry topic, odometry is the camera's pose in this TF frame
    odom_frame: "odom"
    # Survey mode: keyframes take their map pose from this TF frame, such as map
    survey_frame: ""
    # With several cameras or robots, their namespaces; relative topics lie in each, absolute ones are shared
    # cameras: []
    # The pictures (Image or CompressedImage)
    image_topic: ""
    # Their CameraInfo
    camera_info_topic: ""
    # Depth (Image or CompressedImage)
    depth_topic: ""
    # The depth's CameraInfo, if it is in another frame
    depth_camera_info_topic: ""
    # The right pictures of a rectified pair
    right_image_topic: ""
    # Their CameraInfo, whose P holds the baseline
    right_camera_info_topic: ""
    # Odometry
    odom_topic: ""
    # NavSatFix
    fix_topic: ""
    # The host's sparse 3D points (PointCloud2)
    landmarks_topic: ""
    # The host's optimised trajectory of the base (Path)
    path_topic: ""
/**/geometric_verifier:
  ros__parameters:
    # The most that odometry is off, as a share of the path driven; 1 turns the check off
    odometry_drift: 0.1
    # How far apart two views of one place may be, beyond that
    odometry_slack_m: 1.5
    # Messages of a camera that may wait; beyond it the oldest is dropped
    queue_size: 8
    # The frame_id of relocalized poses and of markers
    map_frame: "map"
    # The confidence that a loop needs: lower for recall, higher for caution
    min_score: 0.99
    # Keypoint matches that RANSAC must confirm on every loop
    min_inliers: 10
    # Points that must agree on a pose
    min_pose_inliers: 20
    # Reprojection error of such a point, in the stored picture
    max_error_px: 3.0
/**/pose_graph:
  ros__parameters:
    # Odometry's position error after one metre; it grows with the root
    odometry_sigma_m: 0.02
    # Its heading error, likewise
    odometry_sigma_deg: 0.3
    # The recognizer's map, whose earlier sessions are taken in
    map_file: ""
    # The frame_id of the corrected path, and the odometry's parent in TF
    map_frame: "map"
    # Whether to publish map -> odom
    publish_tf: true
/**/rtabmap_bridge:
  ros__parameters:
    # Odometry's position error after one metre; it grows with the root
    odometry_sigma_m: 0.02
    # Its heading error, likewise
    odometry_sigma_deg: 0.3
    # The robot's frame, as the other stack has it
    base_frame: "base_link"
    # The odometry's frame; TF must lead from it to the robot's
    odom_frame: "odom"
    # RTAB-Map's node, with its namespace
    rtabmap_node: "/rtabmap/rtabmap"
    # The most time between a keyframe and the node that stands in for it
    max_node_gap_s: 2.0
/**/initial_pose_bridge:
  ros__parameters:
    # The robot's frame, as the other stack has it
    base_frame: "base_link"
    # The odometry's frame; TF must lead from it to the robot's
    odom_frame: "odom"
    # Whether to send a pose at start-up, or only on request
    at_startup: true
    # How often a pose is sent before giving up
    attempts: 3
    # The time that the localizer gets to take one
    retry_period_s: 3.0
/**/openvins_bridge:
  ros__parameters:
    # The namespace of OpenVINS's topics
    openvins_namespace: "/ov_msckf"
