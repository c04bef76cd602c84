# The parameters of stereo_node, at their defaults. Copy this file, keep the lines that you change,
# and pass it as params_file.
/**/stereo_node:
  ros__parameters:
    # The stereo matcher that finds the disparities. It is one of sgm, sgm_paper, mc_cnn, mc_cnn_paper, graftnet,
    # graftnet_paper, amsn.
    matcher: "sgm"
    # The network or the hand-crafted measure that rates each disparity. It is one of laf_fast, laf, ccnn, mmn, pkr,
    # pkrn, wmn, lrc, lrd, var, mdd, da.
    confidence: "laf_fast"
    # The device is cpu, cuda, cuda:N or auto. With auto, a GPU is used if it passes its start-up check.
    device: "auto"
    # This weight file, or folder of weight files, replaces the shipped weights. "" means unset.
    weights: ""
    # At most this many CPU threads are used. If it is unset, all cores are used. 0 means unset.
    threads: 0
    # Points nearer than this many metres get no depth. 0.0 means unset.
    min_depth: 0.0
    # Points farther than this many metres get no depth. 0.0 means unset.
    max_depth: 0.0
    # Pixels that are black in this image get no depth. It has the size of the rectified left view. "" means unset.
    mask: ""
    # The search starts at this disparity, in pixels.
    min_disparity: 0
    # This many disparities are searched. A larger range sees nearer objects and takes longer.
    disparity_range: 128
    # A disparity counts as right if it is within this many pixels of the truth.
    error_tolerance: 2
    # If true, ThresNet recalibrates a network's confidence for each frame.
    adaptive_threshold: true
    # A pixel with a lower confidence than this is never kept.
    min_confidence: 0.5
    # This is the share of wrong pixels that you accept among the kept ones. At 1, only min_confidence applies.
    error_budget: 0.02
    # At 2 or 4, images are matched at half or quarter size. Outputs keep the input's size.
    downscale: 1
    # If true, the drift of the right camera is corrected from the images themselves.
    self_align: true
    # This distance between the cameras, in metres, replaces the calibration's. It is believed whatever its size. 0.0
    # means unset.
    baseline: 0.0

    # This many images of one camera can wait for their partners from the other camera.
    queue_size: 5
    # If true, two images are paired when their stamps differ by less than half a frame time.
    approximate_sync: false
    # With approximate_sync, the stamps of a pair also differ by at most this many seconds. 0.0 means unset.
    approximate_sync_tolerance_seconds: 0.0
    # Use raw for Image topics, or compressed for JPEG and PNG topics.
    image_transport: "raw"
    # If true, the node subscribes to image_raw and rectifies the images itself.
    rectify: false
    # A pair is dropped if it arrives more than this many seconds after its stamp. 0.5 means unset.
    max_age: 0.5
    # If the images stop changing for this many seconds, no depth is published. 1.0 means unset.
    frozen_after: 1.0
    # If true, points2 has the colours of the left image.
    use_color: true
    # If true, points2 is packed tightly, which halves its size.
    avoid_point_cloud_padding: true
    # Depth is published as 32FC1 in metres, or as 16UC1 in millimetres.
    depth_encoding: "32FC1"
    # The obstacle clouds have one point per cube. This is the cube's side, in metres.
    obstacle_cell: 0.05
    # These one or two calibration files are used instead of camera_info. "" means unset.
    calibration: ""
    # If true, each image on the left topic holds both views, with the left view in its left half.
    side_by_side: false
