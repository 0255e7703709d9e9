-- Format 1. docs/maps.md describes each column.
CREATE TABLE map (
    model TEXT NOT NULL,
    next_keyframe INTEGER NOT NULL,
    index_generation INTEGER NOT NULL DEFAULT 0,
    indexed_below INTEGER NOT NULL DEFAULT 0,
    index_trained_on INTEGER NOT NULL DEFAULT 0
);

-- Apart from `map`, which every keyframe rewrites.
CREATE TABLE fitted (
    name TEXT PRIMARY KEY,
    data BLOB NOT NULL
);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    map_frame INTEGER NOT NULL,
    anchor TEXT NOT NULL,
    fixed BLOB
);

CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    step INTEGER NOT NULL,
    spot INTEGER NOT NULL AS ((session << 32) + step) STORED,
    place INTEGER NOT NULL,
    travelled_m REAL NOT NULL,
    odom_position BLOB,
    map_position BLOB,
    fix BLOB,
    odom_rotation BLOB,
    map_rotation BLOB,
    stamp_ns INTEGER NOT NULL,
    frame_id TEXT NOT NULL,
    host_id INTEGER,
    camera TEXT,
    place_of INTEGER REFERENCES keyframes ON DELETE SET NULL CHECK (place_of < id),
    place_name TEXT
);
CREATE INDEX keyframes_by_session ON keyframes (session);
CREATE INDEX keyframes_by_spot ON keyframes (spot, place);
CREATE INDEX keyframes_by_place ON keyframes (place, spot);
CREATE INDEX keyframes_posed ON keyframes (session) WHERE map_position IS NOT NULL;
CREATE INDEX keyframes_adopted ON keyframes (place_of) WHERE place_of IS NOT NULL;
CREATE INDEX keyframes_named ON keyframes (place_name) WHERE place_name IS NOT NULL;

CREATE TABLE pictures (
    id INTEGER PRIMARY KEY,
    crc32 INTEGER NOT NULL,
    token_rows INTEGER NOT NULL,
    token_columns INTEGER NOT NULL,
    corners BLOB NOT NULL,
    tokens BLOB NOT NULL,
    jpeg BLOB NOT NULL,
    depth_png BLOB NOT NULL,
    landmarks BLOB NOT NULL
);

CREATE TABLE refs (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    picture INTEGER NOT NULL REFERENCES pictures,
    misses INTEGER NOT NULL,
    occlusion INTEGER NOT NULL,
    quality BLOB NOT NULL
);
CREATE INDEX refs_by_picture ON refs (picture);
CREATE TRIGGER drop_unused_picture AFTER DELETE ON refs BEGIN
    DELETE FROM pictures WHERE id = old.picture AND NOT EXISTS (SELECT * FROM refs WHERE picture = old.picture);
END;

CREATE TABLE descriptors (
    keyframe INTEGER PRIMARY KEY REFERENCES refs ON DELETE CASCADE,
    crc32 INTEGER NOT NULL,
    descriptor BLOB NOT NULL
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

CREATE TABLE index_parts (
    id INTEGER PRIMARY KEY,
    generation INTEGER NOT NULL,
    crc32 INTEGER NOT NULL,
    data BLOB NOT NULL
);

-- What `keyframes.place` holds: the spot of the first keyframe that its loops, or its place_of, lead back to.
CREATE VIEW places (keyframe, place) AS
WITH RECURSIVE chain (keyframe, place) AS (
    SELECT id, spot FROM keyframes WHERE place_of IS NULL AND id NOT IN (SELECT query FROM loops)
    UNION ALL
    SELECT query, chain.place FROM loops JOIN chain ON match = keyframe
    UNION ALL
    SELECT id, chain.place FROM keyframes JOIN chain ON place_of = keyframe
)
SELECT keyframe, place FROM chain;
