from runs.management.subcommands.rerun import Command

__all__ = ["Command"]
