"""Running one child process: its environment, signals, output and redaction."""
