-- Long numbers in queries are now scrambled before they are embedded, and versions end in "+n" for it.
-- An app whose queries hardly hold any keeps its embeddings, and so its drift baseline.
CREATE TEMP TABLE unchanged AS
SELECT app, version FROM drift_baselines AS b
WHERE (
    SELECT count(*) >= 100 AND avg(asked GLOB '*[0-9]*[0-9]*[0-9]*') < 0.02 FROM (
        SELECT query || coalesce(json_extract(extras, '$.retrieval_query'), '') AS asked
        FROM events JOIN texts USING (seq) WHERE app = b.app AND kind = 'traffic'
        ORDER BY timestamp DESC LIMIT 2000
    )
);

INSERT INTO drift_baselines
SELECT app, version || '+n', asked_start, asked_end, start, end, complete
FROM drift_baselines WHERE (app, version) IN unchanged;
UPDATE drift_baseline_queries SET version = version || '+n' WHERE (app, version) IN unchanged;
DELETE FROM drift_baselines WHERE (app, version) IN unchanged;
-- Without OR ROLLBACK, SQLite keeps a copy of every changed page in memory, to undo this one statement.
UPDATE OR ROLLBACK embeddings SET version = version || '+n'
WHERE ((SELECT app FROM events WHERE seq = embeddings.seq), version) IN unchanged;
DROP TABLE unchanged;
