from runs.management.subcommands.export import Command

__all__ = ["Command"]
