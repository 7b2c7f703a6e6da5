-- The outbox: a copy of an alert for each time that it began to page, or ended after that.
-- It is written in the transaction that changes the alert, and outlives a removed app.
CREATE TABLE alert_changes (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    changed_at REAL NOT NULL,  -- By the wall clock. The alert's own times are event time.
    app TEXT NOT NULL,
    alert TEXT NOT NULL        -- Its row of `alerts` after the change, as JSON. `ended_at` is null for a start.
);
