-- Contexts and system prompts, each stored once. In `texts`, a number in their place is an id of this table.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    text TEXT NOT NULL
);

-- Apart from the passages, so that counting the uses of many writes few pages.
CREATE TABLE passage_uses (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    events INTEGER NOT NULL
);

CREATE TRIGGER release_passages AFTER DELETE ON texts
BEGIN
    UPDATE passage_uses SET events = events - 1 WHERE id IN (
        SELECT value FROM json_each(old.contexts) WHERE type = 'integer'
        UNION ALL SELECT value FROM json_each(old.extras) WHERE type = 'integer' AND key = 'instructions'
    );
END;

CREATE TRIGGER erase_unused_passage AFTER UPDATE OF events ON passage_uses WHEN new.events = 0
BEGIN
    DELETE FROM passages WHERE id = new.id;
    DELETE FROM passage_uses WHERE id = new.id;
END;
