View view
float64 patch_score  # the summed similarity of the patches that agree on one layout
float64 background   # the same, of the best other places in the map
float64[6] warp      # 2x3, row-major: roughly takes the query's patch grid to this keyframe's
View[] neighbours    # posed keyframes nearby, to triangulate with
string found_by      # network; shortlist, if the bag of words narrowed the search; words, if it answered alone
