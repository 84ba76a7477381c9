from runs.management.subcommands.resume import Command

__all__ = ["Command"]
