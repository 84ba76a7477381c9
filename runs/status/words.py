"""Small pieces of the sentences that say where things stand."""

from ledger.models import UNSETTLED, Entry
from runs.engine.agents import loaded_agents


def run_noun(agent: str = "") -> tuple[str, str]:
    """What one of the agent's runs is called, and what several are."""
    found = loaded_agents().get(agent)
    return (found and found.noun) or (f"{agent} run".lstrip(), f"{agent} runs".lstrip())


def counted(count: int, agent: str = "") -> str:
    return f"{count:,} {run_noun(agent)[count != 1]}"


def money_in_doubt(entry: Entry) -> str:
    if entry.state not in UNSETTLED or not entry.money:
        return ""
    plain = f"the {entry.noun} of {entry.money} may have happened"
    return capitalised(f"{entry.what_befalls('may have been', entry.money) or plain}.")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
