from runs.management.subcommands.hold import Command

__all__ = ["Command"]
