-- Each judge has rollups of its own, so that a change of judge destroys nothing before it is complete.
ALTER TABLE rollups RENAME TO unversioned_rollups;
CREATE TABLE rollups (
    app TEXT NOT NULL,
    width INTEGER NOT NULL,  -- Seconds. 0 holds what the detectors have yet to see of the open step.
    segment TEXT NOT NULL,   -- '' for all traffic, else such as 'variant=b'.
    series TEXT NOT NULL,    -- A dimension, or '' for refusals and retrieval.
    judge_version TEXT NOT NULL,  -- '' for refusals and retrieval.
    start REAL NOT NULL,
    tally BLOB NOT NULL,
    PRIMARY KEY (app, width, segment, series, judge_version, start)
) WITHOUT ROWID;

-- The judges whose scores each app's analysis adds up. They follow the active ones.
CREATE VIEW adopted_judges AS
SELECT app, judge.key AS dimension, judge.value AS judge_version
FROM results, json_each(results.value, '$.judges') AS judge WHERE kind = 'memory';

WITH adopted AS MATERIALIZED (SELECT * FROM adopted_judges)
INSERT INTO rollups
SELECT old.app, width, segment, series, coalesce(judge_version, ''), start, tally
FROM unversioned_rollups AS old LEFT JOIN adopted ON (adopted.app, dimension) = (old.app, series);
DROP TABLE unversioned_rollups;

DROP TRIGGER note_late_score;
CREATE TRIGGER note_late_score BEFORE INSERT ON scores
WHEN new.seq <= (SELECT max(seq) FROM analysis_cursors)
BEGIN
    INSERT OR IGNORE INTO late_scores
    SELECT e.app, e.seq, new.dimension
    FROM events AS e JOIN analysis_cursors AS c ON c.app = e.app
    WHERE e.seq = new.seq AND e.kind = 'traffic' AND e.seq <= c.seq AND e.timestamp < c.time
      AND (e.app, new.dimension, new.judge_version) IN (SELECT * FROM adopted_judges WHERE app = e.app)
      AND NOT EXISTS (SELECT 1 FROM scores
                      WHERE (seq, dimension, judge_version) = (new.seq, new.dimension, new.judge_version));
END;

-- Active judges that have yet to rescore the stored events.
CREATE TABLE rescorings (
    dimension TEXT PRIMARY KEY,
    judge_version TEXT NOT NULL,
    baselines_done INTEGER NOT NULL,
    done INTEGER NOT NULL,
    total INTEGER NOT NULL
) WITHOUT ROWID;

-- The analysis's state of each tracked segment, as JSON. That of all traffic is in `results`.
CREATE TABLE segment_states (
    app TEXT NOT NULL,
    segment TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (app, segment)
);

-- Every segment gets all the tracks, whose names end with their segment's. The next step drops the others.
INSERT INTO segment_states
SELECT app, segment.key, json_set(
    segment.value,
    '$.tracks', json_extract(memory.value, '$.tracks'),
    '$.profiles', json((SELECT json_group_object(series.key, json(own.value))
                        FROM json_each(memory.value, '$.profiles') AS series, json_each(series.value) AS own
                        WHERE own.key = segment.key)))
FROM results AS memory, json_each(memory.value, '$.segments') AS segment WHERE kind = 'memory';

UPDATE results AS memory SET value = json_set(
    json_remove(value, '$.segments', '$.unplaced', '$.slow_states'),
    '$.untracked', json(coalesce(json_extract(value, '$.unplaced'), '{}')),
    '$.round_verdicts', json_extract(value, '$.slow_states'),
    '$.profiles', json((SELECT json_group_object(series.key, json(own.value))
                        FROM json_each(memory.value, '$.profiles') AS series, json_each(series.value) AS own
                        WHERE own.key = '')))
WHERE kind = 'memory';

-- Schema 1 moved every app on to the time of the newest one. Each goes back to just after its own last event.
UPDATE analysis_cursors AS c SET time = last_event + 1e-6
FROM (SELECT app, json_extract(value, '$.last_event') AS last_event FROM results WHERE kind = 'memory') AS memory
WHERE memory.app = c.app AND time > last_event + 1;
