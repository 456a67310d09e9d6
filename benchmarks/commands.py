"""Time each command and Python entry point, with a cold and a warm cache, beside a bare import.

By default it runs every command on small inputs, in about five minutes. Examples:

    python benchmarks/commands.py --baseline ../release/src   # beside another checkout's source
    python benchmarks/commands.py --kind python               # the Python entry points
    python benchmarks/commands.py --size large 'fit*' track   # rows whose names match a pattern
    python benchmarks/commands.py --kind all --size all --list

A command's time is that of its whole process. A Python entry point's time is that of one call, without imports and
set-up: `cold` and `warm` are first calls in a new process, and `again` is the second call in that process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

SOURCE = Path(__file__).resolve().parents[1] / "src"
SEED = 20270107  # of the inputs, which no model or setting was tuned on
RECORDS_IMPORTS, SCORING_IMPORTS, TABLE_IMPORTS = "jax, numpyro, pandas", "jax, optax", "pandas"
SIZES = {
    "small": {"boards": 1, "rows": 500, "corpus": 60, "cases": 200, "people": 5, "powers": "1", "every": "30d"},
    "large": {
        "boards": 2048,
        "rows": 100,
        "corpus": 512,
        "cases": 20_000,
        "people": 50,
        "powers": "1..16",
        "every": "90d",
    },
}


class Case(NamedTuple):
    """`code` is a command's arguments or a Python statement, with fields of `SIZES`. `setup` runs first, untimed."""

    name: str
    code: str
    imports: str = RECORDS_IMPORTS
    setup: str = ""
    sizes: tuple[str, ...] = ("small", "large")


SMALL = ("small",)
COMMANDS = [
    Case("help", "--help", "typer", sizes=SMALL),
    Case("simulate", "simulate --boards {boards} --most 500 --out simulated.csv --overwrite", TABLE_IMPORTS),
    Case("fit", "fit boards.csv"),
    Case("fit-stationary", "fit boards.csv --model stationary --json"),
    Case("fit-out", "fit boards.csv --target 0.3 --out results --overwrite"),
    Case("fit-plot", "fit boards.csv --plot boards.png --overwrite", sizes=SMALL),
    Case("forecast", "forecast saved --ahead 1000 --target 0.3", setup="fit boards.csv --out saved --overwrite"),
    Case("track", "track boards.csv --every {every}"),
    Case("backtest", "backtest boards.csv --cut 50%"),
    Case("learn-prior", "learn-prior corpus.csv --out prior.json --overwrite"),
    Case("ensemble", "ensemble forecasts.csv --outcome happened", TABLE_IMPORTS),
    Case("design", "design --power {powers}", SCORING_IMPORTS),
    Case("design-max-loss", "design --power {powers} --max-loss 10", SCORING_IMPORTS),
    Case("design-beta", "design --power {powers} --family beta", SCORING_IMPORTS),
    Case("design-budget", "design --power {powers} --budget 100", SCORING_IMPORTS),
    Case("design-outcomes", "design --power {powers} --outcomes 3", SCORING_IMPORTS),
    Case("index", "index log", SCORING_IMPORTS, sizes=SMALL),
    Case("compare", "compare", SCORING_IMPORTS, sizes=SMALL),
    Case("expert", "expert brier --cost 1e-4", SCORING_IMPORTS, sizes=SMALL),
    Case("score", "score forecasts.csv --rule brier --outcome happened --budget 1000", SCORING_IMPORTS),
]

READ = "boards = records.read('boards.csv')"
FIT = f"{READ}; fit = records.fit(boards)"
SAVE = f"{FIT}; fits.save_fit(fit, 'saved', overwrite=True)"
FORECASTS = "table = pd.read_csv('forecasts.csv'); rule = scoring.quadratic()"
STUDY = """
import optuna
optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
study.optimize(lambda trial: trial.suggest_float('x', -1, 1) ** 2, n_trials=100)
"""
ENTRY_POINTS = [
    Case("records.read", "records.read('boards.csv')"),
    Case("records.from_frame", "records.from_frame(frame)", setup="frame = pd.read_csv('boards.csv')"),
    Case("records.from_arrays", "records.from_arrays(1 / np.arange(1, {cases}), direction='min')"),
    Case("records.from_study", "records.from_study(study)", setup=STUDY, sizes=SMALL),
    Case("records.simulate", "records.simulate({boards}, submissions=(50, 500))"),
    Case("records.fit", "records.fit(boards, keep_draws=False).summary()", setup=READ),
    Case("records.Fit.forecast", "fit.forecast(ahead=1000)", setup=FIT),
    Case("records.Fit.to_datatree", "fit.to_datatree()", setup=FIT),
    Case("records.backtest", "records.backtest(boards, '50%').summary()", setup=READ),
    Case("records.track", "records.track(boards, '{every}').summary()", setup=READ),
    Case("records.learn_prior", "records.learn_prior(boards)", setup="boards = records.read('corpus.csv')"),
    Case("records.ensemble", "records.ensemble('forecasts.csv', outcome='happened')"),
    Case(
        "records.StopWhenUnpromising", "records.StopWhenUnpromising(gain=1e-3).assess(study)", setup=STUDY, sizes=SMALL
    ),
    Case("fits.save_fit", "fits.save_fit(fit, 'results', overwrite=True)", setup=FIT),
    Case("fits.fit_into", "fits.fit_into('results', boards, overwrite=True)", setup=READ),
    Case("fits.load_fit", "fits.load_fit('saved').summary()", setup=SAVE),
    Case("report.write_report", "report.write_report(fit, 'report.html', overwrite=True)", setup=FIT),
    Case("report.plot_board", "report.plot_board(fit[0]).savefig('board.png')", setup=FIT, sizes=SMALL),
    Case("scoring.design", "scoring.design(power=2).rule", sizes=SMALL),
    Case("scoring.design_robust", "scoring.design_robust([1, 4]).rule", sizes=SMALL),
    Case("scoring.sweep", "scoring.sweep(np.geomspace(1, 16, {people}).tolist(), families=['beta'])[0]"),
    Case("scoring.index", "float(scoring.index(scoring.log(), 2))", sizes=SMALL),
    Case("scoring.compare", "scoring.compare(['log', 'brier', 'spherical'])", sizes=SMALL),
    Case("scoring.expert", "scoring.expert('brier', 1e-4)", sizes=SMALL),
    Case("scoring.fit_prior", "scoring.fit_prior(table['person-0'].to_numpy())", setup=FORECASTS),
    Case(
        "scoring.score",
        "scoring.score(rule, outcome=table['happened'], forecast=table['person-0']).loss",
        setup=FORECASTS,
    ),
    Case("scoring.score_table", "scoring.score_table(table, rule, outcome='happened')", setup=FORECASTS),
    Case("rules.save_rule", "rules.save_rule(rule, 'rule.json', overwrite=True)", setup=FORECASTS, sizes=SMALL),
    Case(
        "rules.load_rule",
        "rules.load_rule('rule.json')",
        setup=f"{FORECASTS}; rules.save_rule(rule, 'rule.json', overwrite=True)",
        sizes=SMALL,
    ),
]
CASES = {"command": COMMANDS, "python": ENTRY_POINTS}
ENTRY_POINT_SCRIPT = """
import json, time, timeit
import numpy as np, pandas as pd
import attainable
attainable.configure()
from attainable import records, report, scoring
from attainable.files import fits, rules
{setup}
print(json.dumps(timeit.repeat({code!r}, timer=time.{clock}, number=1, repeat=2, globals=globals())))
"""


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float
    repeat_seconds: float = np.nan


class Timings(NamedTuple):
    """The run with an empty cache, and the minimum over the runs after it."""

    cold: Measurement
    warm: Measurement


class Runner(NamedTuple):
    """Runs cases from one source tree, in a directory that holds the inputs."""

    source: Path
    directory: Path
    use_cpu_time: bool

    def run_python(self, arguments: list[str], cache: str) -> tuple[Measurement, str]:
        environment = os.environ | {"PYTHONPATH": str(self.source), "ATTAINABLE_CACHE": cache}
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments], cwd=self.directory, env=environment, stdout=output, stderr=output
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = usage.ru_utime + usage.ru_stime if self.use_cpu_time else time.perf_counter() - start
            output.seek(0)
            last_line = output.read().strip(" \n│╰─╯").rpartition("\n")[2]
        if process.returncode:
            raise ChildProcessError(last_line)
        return Measurement(seconds, usage.ru_maxrss / 1e6), last_line  # at least the size of this process

    def run_case(self, kind: str, case: Case, size: str, cache: str) -> Measurement:
        code = case.code.format(**SIZES[size])
        if kind == "command":
            return self.run_python(["-m", "attainable", *code.split()], cache)[0]
        clock = "process_time" if self.use_cpu_time else "perf_counter"
        script = ENTRY_POINT_SCRIPT.format(setup=case.setup, code=code, clock=clock)
        measurement, last_line = self.run_python(["-c", script], cache)
        first, second = json.loads(last_line)
        return Measurement(first, measurement.gigabytes, second)

    def measure_import(self, modules: str) -> float:
        return min(self.run_python(["-c", f"import {modules}"], "")[0].seconds for _ in range(3))


def measure_case(runners: list[Runner], kind: str, case: Case, size: str, repeat_count: int) -> list[Timings | None]:
    """The sources take turns, so that a change in the machine's speed affects them alike.

    The result is None for a baseline that lacks the command.
    """
    runs: list[list[Measurement] | None] = [[] for _ in runners]
    with tempfile.TemporaryDirectory() as cache:
        if kind == "command" and case.setup:
            runners[0].run_python(["-m", "attainable", *case.setup.split()], f"{cache}/setup")
        for _, (index, runner) in product(range(1 + repeat_count), enumerate(runners)):
            try:
                if runs[index] is not None:
                    runs[index].append(runner.run_case(kind, case, size, f"{cache}/{index}"))
            except ChildProcessError:
                if index == 0:
                    raise
                runs[index] = None
    return [each and Timings(each[0], Measurement(*np.min(each[1:], axis=0))) for each in runs]


def write_inputs(directory: Path, size: str) -> None:
    """Write the inputs with NumPy alone, so that every source tree gets the same files."""
    rng, settings = np.random.default_rng(SEED), SIZES[size]
    for name, board_count in ("boards", settings["boards"]), ("corpus", settings["corpus"]):
        shape = board_count, settings["rows"]
        progress = np.exp(-rng.uniform(0.5, 4, (board_count, 1)) * np.linspace(0, 1, shape[1]))
        scores = rng.uniform(0.1, 0.4, (board_count, 1)) + 0.2 * progress * rng.lognormal(0, 0.6, shape)
        times = np.datetime64("2024-01-01", "s") + np.sort(rng.integers(365 * 86_400, size=shape)).astype("m8[s]")
        names = np.repeat([f"board-{index}" for index in range(board_count)], shape[1])
        columns = {"board": names, "time": times.ravel(), "score": scores.ravel().round(5), "direction": "min"}
        pd.DataFrame(columns).to_csv(directory / f"{name}.csv", index=False)
    logits = rng.normal(0, 1.5, settings["cases"])
    table = {"happened": (rng.logistic(size=len(logits)) < logits).astype(int)}
    for index in range(settings["people"]):
        table[f"person-{index}"] = (1 / (1 + np.exp(-rng.normal(logits, 0.7)))).clip(0.01, 0.99).round(3)
    pd.DataFrame(table).to_csv(directory / "forecasts.csv", index=False)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="shell patterns of the rows to run")
    parser.add_argument("--kind", choices=[*CASES, "all"], default="command")
    parser.add_argument("--size", choices=[*SIZES, "all"], default="small")
    parser.add_argument("--baseline", type=Path, metavar="SRC", help="another checkout's src directory")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="warm runs, of which the fastest is shown")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time, for a machine that is busy")
    parser.add_argument("--list", action="store_true", help="list the selected rows without running them")
    return parser.parse_args()


def format_cells(*values: float) -> str:
    return "".join(f"{value:10.3f}" if np.isfinite(value) else f"{'-':>10}" for value in values)


def run_cases(cases: list[tuple[str, Case]], size: str, runner: Runner, arguments: argparse.Namespace) -> int:
    """Print a row for each case, and return the number that failed."""
    titles = ["cold s", "warm s", "again s", "peak GB", "/ import"]
    titles += ["base cold", "base warm", "cold/base", "warm/base"] if arguments.baseline else []
    print(f"\n{f'{size} inputs':30}{''.join(f'{title:>10}' for title in titles)}")
    imports = {case.imports for kind, case in cases if kind == "command"}
    import_seconds, failure_count = {modules: runner.measure_import(modules) for modules in imports}, 0
    runners = [runner, runner._replace(source=arguments.baseline.resolve())] if arguments.baseline else [runner]
    for kind, case in cases:
        print(f"{case.name:30}", end="", flush=True)
        try:
            (cold, warm), *baselines = measure_case(runners, kind, case, size, arguments.repeat)
        except ChildProcessError as error:
            print(f"failed: {error}")
            failure_count += 1
            continue
        import_ratio = warm.seconds / import_seconds[case.imports] if kind == "command" else np.nan
        cells = [cold.seconds, warm.seconds, warm.repeat_seconds, warm.gigabytes, import_ratio]
        for baseline in baselines:
            base_cold, base_warm = (run.seconds for run in baseline) if baseline else (np.nan, np.nan)
            cells += [base_cold, base_warm, cold.seconds / base_cold, warm.seconds / base_warm]
        print(format_cells(*cells), flush=True)
    for modules, seconds in sorted(import_seconds.items()):
        print(f"{f'import {modules}':30}{format_cells(np.nan, seconds)}")
    return failure_count


def main() -> None:
    arguments, failure_count = parse_arguments(), 0
    for size in SIZES if arguments.size == "all" else [arguments.size]:
        cases = [
            (kind, case)
            for kind in (CASES if arguments.kind == "all" else [arguments.kind])
            for case in CASES[kind]
            if size in case.sizes and any(fnmatch(case.name, pattern) for pattern in arguments.patterns)
        ]
        if arguments.list:
            print(*(f"{size:7}{case.name:30}{case.code.format(**SIZES[size])}" for _, case in cases), sep="\n")
            continue
        with tempfile.TemporaryDirectory() as directory:
            write_inputs(Path(directory), size)
            failure_count += run_cases(cases, size, Runner(SOURCE, Path(directory), arguments.cpu_time), arguments)
    sys.exit(failure_count > 0)


if __name__ == "__main__":
    main()
