"""What follows `manage.py checkpoints`. The standalone site also gives each its bare name."""

NAMES = (
    *("work", "start", "show", "list", "resume", "pause", "cancel", "export", "rerun", "schedule"),
    *("signal", "answer"),
    *("hold", "release", "reconcile", "statement", "token", "testalert", "prune", "backup"),
)
