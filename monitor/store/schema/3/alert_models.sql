ALTER TABLE alerts ADD COLUMN model TEXT;  -- The LLM, for an alert that rests on its verdicts.
