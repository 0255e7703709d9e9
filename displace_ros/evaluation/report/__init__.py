"""One self-contained HTML page about a run. It has no script, and loads nothing."""
