from importlib import import_module

import click

from monitor.cli.options import Store, since_option, with_settings
from monitor.errors import InputError


@click.command()
@click.option("--source", "source__url", metavar="S", help="kafka://HOST:PORT/TOPIC[,TOPIC].")
@click.option(
    "--scores-topic",
    "worker__scores_topic",
    metavar="TOPIC",
    help="Where to publish.  [default: worker.scores_topic]",
)
@click.option("--group", "worker__group", metavar="NAME", help="The consumer group.  [default: worker.group]")
@since_option
@click.option(
    "--listen", "worker__listen", metavar="HOST:PORT", help="For /metrics.  [default: worker.listen]"
)
@with_settings
def command(store: Store) -> None:
    """Score a share of a Kafka topic, for one `run` to aggregate."""
    settings = store.settings
    try:
        import_module("faust")
    except ModuleNotFoundError:
        raise InputError("the worker needs Faust: install the extra, with pip install '.[scale]'") from None

    from monitor.worker.worker import Worker

    worker = Worker(settings)
    worker.control.run_until_signalled(worker.run())
