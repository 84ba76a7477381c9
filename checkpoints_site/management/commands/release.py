from runs.management.subcommands.release import Command

__all__ = ["Command"]
