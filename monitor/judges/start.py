"""Loads the judges. It imports torch only then, so that a command with a wrong file fails at once."""

from monitor.config.judges import JudgeSettings
from monitor.judges.judgement import Judges
from monitor.judges.processes import ParallelJudges


def load_panel(settings: JudgeSettings) -> Judges:
    from monitor.judges.panel import Panel

    return Panel(settings)


def load_judges(settings: JudgeSettings) -> Judges:
    return ParallelJudges(load_panel(settings), settings, load_panel).start()
