"""Pure functions from evidence to verdicts: firing, clear or unknown. They use no SQL and no clock."""
