from runs.management.subcommands.statement import Command

__all__ = ["Command"]
