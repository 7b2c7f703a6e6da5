from importlib import import_module

import click

from monitor.cli.options import Store, setting_option, since_option, with_settings
from monitor.errors import InputError


@click.command()
@click.option("--source", "source__url", metavar="S", help="kafka://HOST:PORT/TOPIC[,TOPIC].")
@setting_option("--scores-topic", "worker.scores_topic", "Where to publish.", metavar="TOPIC")
@setting_option("--group", "worker.group", "The consumer group.", metavar="NAME")
@since_option
@setting_option("--listen", "worker.listen", "For /metrics.", metavar="HOST:PORT")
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
