-- The events behind a count on a page, so that its link and its download give just those.
CREATE TABLE answer_groups (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    app TEXT NOT NULL,
    seqs TEXT NOT NULL  -- A JSON list.
);
