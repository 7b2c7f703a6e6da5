-- The dimensions on which an event brought its own score, separated by spaces. NULL for an event of schema 2.
ALTER TABLE events ADD COLUMN own_scores TEXT;
