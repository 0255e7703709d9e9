-- Format 1. docs/maps.md describes each column.
CREATE TABLE map (
    model TEXT NOT NULL,
    next_keyframe INTEGER NOT NULL,
    projection BLOB
);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    map_frame INTEGER NOT NULL,
    fixed BLOB
);

CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    step INTEGER NOT NULL,
    stamp_ns INTEGER NOT NULL,
    frame_id TEXT NOT NULL,
    host_id INTEGER,
    camera TEXT,
    odom_T_camera BLOB,
    travelled_m REAL NOT NULL,
    map_T_camera BLOB,
    fix TEXT,
    place_of INTEGER REFERENCES keyframes ON DELETE SET NULL CHECK (place_of < id),
    place_name TEXT
);
CREATE INDEX keyframes_by_session ON keyframes (session);
CREATE INDEX keyframes_by_place ON keyframes (place_of) WHERE place_of IS NOT NULL;

CREATE TABLE refs (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    crc32 INTEGER NOT NULL,
    misses INTEGER NOT NULL,
    occlusion INTEGER NOT NULL,
    quality BLOB NOT NULL,
    descriptor BLOB NOT NULL,
    token_rows INTEGER NOT NULL,
    token_columns INTEGER NOT NULL,
    tokens BLOB NOT NULL,
    jpeg BLOB NOT NULL,
    depth_png BLOB NOT NULL,
    landmarks BLOB NOT NULL
);

CREATE TABLE loops (
    query INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    match INTEGER NOT NULL REFERENCES keyframes ON DELETE CASCADE,
    score REAL NOT NULL,
    inliers INTEGER NOT NULL,
    pose_kind TEXT,
    match_T_query BLOB,
    covariance BLOB,
    pose_inliers INTEGER,
    CHECK (match < query)
);
CREATE INDEX loops_by_match ON loops (match);

-- A keyframe's place is the first keyframe that its loops, or its place_of, lead back to.
CREATE VIEW places (keyframe, first_keyframe) AS
WITH RECURSIVE chain (keyframe, first_keyframe) AS (
    SELECT id, id FROM keyframes WHERE place_of IS NULL AND id NOT IN (SELECT query FROM loops)
    UNION ALL
    SELECT query, first_keyframe FROM loops JOIN chain ON match = keyframe
    UNION ALL
    SELECT id, first_keyframe FROM keyframes JOIN chain ON place_of = keyframe
)
SELECT keyframe, first_keyframe FROM chain;
