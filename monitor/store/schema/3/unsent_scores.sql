-- Where new scores are to be sent, such as 'langfuse'. The daemon writes it as it starts.
CREATE TABLE score_destinations (
    destination TEXT PRIMARY KEY
) WITHOUT ROWID;

-- The outbox of scores. A row goes once it is delivered, or with its event.
CREATE TABLE unsent_scores (
    seq INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    destination TEXT NOT NULL,
    dimension TEXT NOT NULL,
    judge_version TEXT NOT NULL,
    PRIMARY KEY (seq, destination, dimension)
) WITHOUT ROWID;
CREATE INDEX unsent_scores_by_destination ON unsent_scores (destination, seq);

-- Only an event's first score on a dimension is sent, and none that the record itself brought.
CREATE TRIGGER queue_unsent_score BEFORE INSERT ON scores
WHEN EXISTS (SELECT 1 FROM score_destinations) AND new.judge_version != 'records'
BEGIN
    INSERT OR IGNORE INTO unsent_scores
    SELECT new.seq, destination, new.dimension, new.judge_version FROM score_destinations
    WHERE (SELECT kind FROM events WHERE seq = new.seq) = 'traffic'
      AND NOT EXISTS (SELECT 1 FROM scores WHERE (seq, dimension) = (new.seq, new.dimension));
END;
