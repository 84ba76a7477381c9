from runs.management.subcommands.reconcile import Command

__all__ = ["Command"]
