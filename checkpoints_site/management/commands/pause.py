from runs.management.subcommands.pause import Command

__all__ = ["Command"]
