"""One module for each command. Each exposes `command`, and imports torch or the daemon only when it runs."""
