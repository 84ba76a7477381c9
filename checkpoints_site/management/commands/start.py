from runs.management.subcommands.start import Command

__all__ = ["Command"]
