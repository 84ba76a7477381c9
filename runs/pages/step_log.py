"""A stored log, as a step's page shows it."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from django.utils import timezone

from runs.engine import step_logs

# Control characters show as boxes, and those that set a direction would reorder the line.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass
class Part:
    """Some lines, or else our own word on what is missing, which no line can pass for."""

    text: str = ""
    gap: str = ""


@dataclass
class ShownLog:
    count: int = 0
    is_cut: bool = False
    parts: list[Part] = field(default_factory=list)

    def add_line(self, line: step_logs.Line) -> None:
        at = timezone.localtime(datetime.fromtimestamp(line.at, UTC))
        head = f"{at.time().isoformat('milliseconds')} {line.level} {line.logger}"
        # Indented, so that a user's text can't pass for a line of its own.
        text = "\n  ".join(f"{head}: {line.text}".splitlines())
        text = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)
        if self.parts and self.parts[-1].text:
            self.parts[-1].text += f"\n{text}"
        else:
            self.parts.append(Part(text))
        self.count += 1
        if line.is_cut:
            self.add_gap(f"That line had {line.length:,} characters, and its middle was cut out.")

    def add_gap(self, sentence: str, lines: int = 0) -> None:
        self.parts.append(Part(gap=sentence))
        self.count, self.is_cut = self.count + lines, True


def shown_log(log_json: str | None) -> ShownLog | None:
    log = ShownLog()
    for each in step_logs.read(log_json):
        if isinstance(each, int):
            log.add_gap(f"{each:,} {'line was' if each == 1 else 'lines were'} cut out here.", each)
        else:
            log.add_line(each)
    return log if log.count else None
