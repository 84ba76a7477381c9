from runs.management.subcommands.backup import Command

__all__ = ["Command"]
