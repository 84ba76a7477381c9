from runs.management.subcommands.signal import Command

__all__ = ["Command"]
