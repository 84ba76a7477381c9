from runs.management.subcommands.cancel import Command

__all__ = ["Command"]
