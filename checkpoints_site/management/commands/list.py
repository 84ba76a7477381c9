from runs.management.subcommands.list import Command

__all__ = ["Command"]
