from runs.management.subcommands.token import Command

__all__ = ["Command"]
