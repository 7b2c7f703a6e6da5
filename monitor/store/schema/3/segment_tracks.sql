-- The collapse detector of each value of a key in `analysis.segment_by`. The blank value holds the app's sums.
CREATE TABLE segment_tracks (
    app TEXT NOT NULL,
    series TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    last_at REAL NOT NULL,
    track BLOB NOT NULL,
    PRIMARY KEY (app, series, key, value)
) WITHOUT ROWID;
