"""A command's refusal is one plain line with no secret in it, never a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError
from django.db import DatabaseError, InterfaceError

from ledger.base.redaction import redact


@contextmanager
def plain_refusals() -> Iterator[None]:
    """Whatever the user can mend leaves as a CommandError."""
    try:
        yield
        sys.stdout.flush()
    except (CommandError, ImproperlyConfigured) as error:
        raise _refusal(
            str(error).removeprefix("Error: "), getattr(error, "returncode", 1)
        ) from None
    except (DatabaseError, InterfaceError) as error:
        cause = str(error).partition("\n")[0]
        raise _refusal(f"Can't use the database ({database_name()}): {cause}") from None
    except BrokenPipeError:  # as in `checkpoints export ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        raise _refusal(str(error)) from None
    except KeyboardInterrupt:
        sys.exit(130)


def database_name() -> str:
    config = settings.DATABASES["default"]
    port = f", port {config['PORT']}" if config.get("PORT") else ""
    where = f" on {config['HOST']}{port}" if config.get("HOST") else ""
    return f"{config['NAME']}{where}"


def _refusal(message: str, status: int = 1) -> CommandError:
    message = redact(message) if settings.configured else message
    line = "".join(c if c.isprintable() else " " for c in message)
    return CommandError(" ".join(line.split()), returncode=status)
