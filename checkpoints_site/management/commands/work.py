from runs.management.subcommands.work import Command

__all__ = ["Command"]
