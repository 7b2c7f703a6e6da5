"""Trains the judges that ship in the package. Run it again to go on after an interruption.

The readers go on from their weights in --out. In an empty folder they start from the base models.

python -m dev.train_shipped DATA_FOLDER [--only second|english|multilingual|fast]"""

from functools import partial
from pathlib import Path

import click

from dev import accurate_judges, fast_judges, readers
from monitor.judges.card import SHIPPED_FOLDER
from monitor.terminal import configure_logging

BUILDS = {
    **{
        part.name: ("accurate", partial(readers.build, part))
        for part in (accurate_judges.SECOND, *accurate_judges.PARTS)
    },
    "fast": ("fast", fast_judges.build),  # Last, as it learns from the English reader.
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", "names", type=click.Choice(list(BUILDS)), multiple=True, default=list(BUILDS))
@click.option("--out", type=click.Path(path_type=Path), default=SHIPPED_FOLDER)
@click.option("--checkpoints", type=click.Path(path_type=Path), default="build/checkpoints")
def main(data: Path, names: tuple[str, ...], out: Path, checkpoints: Path) -> None:
    configure_logging()
    for profile, build in map(BUILDS.get, names):
        build(data, out / profile, checkpoints)


if __name__ == "__main__":
    main()
