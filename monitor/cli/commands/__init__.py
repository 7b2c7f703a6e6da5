"""One module for each command. Each exposes `command`, and imports what is slow to load only when it runs."""
