from runs.management.subcommands.prune import Command

__all__ = ["Command"]
