from runs.management.subcommands.show import Command

__all__ = ["Command"]
