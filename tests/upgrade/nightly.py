"""A night that both releases can run. The provider sees each record that is worked on."""

from urllib.request import ProxyHandler, build_opener

from runs.engine import Upload, agent


def fetch(record):
    with build_opener(ProxyHandler({})).open(record["page"], timeout=60):
        return {"fetched": record["name"]}


@agent("nightly", queue="batch")
def nightly(run, file: Upload):
    return run.shards("pages", file, fetch, size=10).done
