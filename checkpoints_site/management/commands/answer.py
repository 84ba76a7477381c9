from runs.management.subcommands.answer import Command

__all__ = ["Command"]
