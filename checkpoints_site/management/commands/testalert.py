from runs.management.subcommands.testalert import Command

__all__ = ["Command"]
