-- The events behind a count on a page, so that its link and its download give just those.
CREATE TABLE answer_groups (
    position INTEGER PRIMARY KEY,  -- A running total of bytes, by which the oldest are dropped.
    id TEXT NOT NULL UNIQUE,
    app TEXT NOT NULL,
    last_seq INTEGER NOT NULL,
    seqs TEXT NOT NULL  -- A JSON list.
);
