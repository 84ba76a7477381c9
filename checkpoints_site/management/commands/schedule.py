from runs.management.subcommands.schedule import Command

__all__ = ["Command"]
