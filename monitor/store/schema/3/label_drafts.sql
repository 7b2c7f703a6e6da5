-- What a person had filled in when they skipped an event or took its labels back. It is shown to them alone.
CREATE TABLE label_drafts (
    seq INTEGER NOT NULL REFERENCES texts ON DELETE CASCADE,
    annotator TEXT NOT NULL,
    choices TEXT NOT NULL,  -- JSON: 1, 0 or null for blank, by dimension.
    comment TEXT NOT NULL,
    PRIMARY KEY (seq, annotator)
) WITHOUT ROWID;
