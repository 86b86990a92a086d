#!/usr/bin/env python3
"""Runs the loom tests of published crates under stock loom and under latchwork-loom.

  tests       Every test that passes under loom must pass under ours. Prints the CPU time of both.
  weakenings  Weakens each atomic ordering in turn. We must catch every weakening that loom does.

The crates are fetched into a scratch folder, and each test runs in a process of its own.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
STOCK, OURS = "loom", "latchwork"
STOCK_VERSION = "=0.7.3"
RUSTFLAGS = "--cfg loom --cfg oneshot_loom -C debug-assertions=on --cap-lints allow"
# A test is compared alone if loom takes longer than this, in seconds.
MEASURABLE = 0.1


@dataclass
class Crate:
    name: str
    version: str
    cargo_arguments: str
    preemptions: int | None = None
    # The loom tests are those whose names contain this.
    test_filter: str = ""
    # A dependency uses loom too, so loom is replaced through `[patch.crates-io]`.
    is_patched: bool = False
    # Development dependencies that its loom tests do not use, and that are slow to build.
    unused: tuple = ("criterion",)
    # The tests that pass under loom and show a real fault here, with the words that say so. See docs/loom.md.
    faults: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)
    # The tests that loom does not finish at the crate's bound. Both checkers get one preemption for them.
    long_tests: tuple = ()
    # The tests that fail on a busy machine, which would pass for catching a weakening.
    timed_tests: tuple = ()

    def environment(self, test=""):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LOOM_", "LATCHWORK_"))}
        preemptions = 1 if test.endswith(self.long_tests) else self.preemptions
        bound = {} if preemptions is None else {"LOOM_MAX_PREEMPTIONS": str(preemptions)}
        return inherited | bound | self.variables | {"RUST_BACKTRACE": "0"}


CRATES = [
    Crate("bytes", "1.12.2", "--lib", test_filter="fuzz"),
    Crate("left-right", "0.11.8", "--test loom"),
    Crate("oneshot", "0.2.1", "--test async --test future --test loom --test raw --test sync "
          "--features loom,std,async", unused=("criterion", "async-std", "tokio"),
          timed_tests=("_time_should_elapse",),
          faults={"loom/poll_then_drop_receiver_during_send": ("Use after free", "use and freeing of memory")}),
    Crate("event-listener", "5.4.2", "--test loom --features loom", is_patched=True),
    Crate("sharded-slab", "0.1.7", "--lib", preemptions=2, test_filter="loom_"),
    Crate("concurrent-queue", "2.5.0", "--test loom --features loom", preemptions=2),
    Crate("tokio", "1.55.1", "--lib --features full,test-util", preemptions=2,
          test_filter="sync::tests::loom", variables={"LOOM_MAX_BRANCHES": "10000"},
          long_tests=("loom_mpsc::try_recv", "loom_watch::wait_for_test")),
]
WEAKENED_BY_DEFAULT = ["oneshot", "concurrent-queue", "sharded-slab"]


def cargo(folder, *arguments, target=None):
    variables = {"RUSTFLAGS": RUSTFLAGS, "CARGO_INCREMENTAL": "0"}
    variables |= {"CARGO_TARGET_DIR": str(target)} if target else {}
    done = subprocess.run(["cargo", *arguments], cwd=folder, env=os.environ | variables,
                          capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}\n`cargo {' '.join(arguments)}` failed in {folder}")
    return done.stdout


def published_source(crate, scratch):
    """Has cargo download the crate, and returns the folder that it is unpacked in."""
    fetcher = scratch / "fetch" / crate.name
    (fetcher / "src").mkdir(parents=True, exist_ok=True)
    (fetcher / "src/lib.rs").touch()
    (fetcher / "Cargo.toml").write_text(
        '[package]\nname = "fetcher"\nedition = "2024"\n[workspace]\n'
        f'[dependencies]\n{crate.name} = "={crate.version}"\n')
    packages = json.loads(cargo(fetcher, "metadata", "--format-version=1"))["packages"]
    return next(Path(it["manifest_path"]).parent for it in packages if it["name"] == crate.name)


def manifest_for(crate, checker, manifest):
    """Changes the line that says where loom comes from, and leaves out the benchmarks."""
    manifest = re.sub(rf"(?m)^\[(\[bench\]|.*dev-dependencies\.({'|'.join(crate.unused)}))\]\n(?:(?!\[).*\n)*", "", manifest)
    manifest += "\n[workspace]\n"
    if checker == OURS and crate.is_patched:
        return manifest + f"[patch.crates-io]\nloom = {{ path = {json.dumps(str(HERE / 'patch'))} }}\n"
    source = (f'version = "{STOCK_VERSION}"' if checker == STOCK
              else f'package = "latchwork-loom"\npath = {json.dumps(str(HERE))}')
    manifest, count = re.subn(r'(?m)^(\[.*dependencies\.loom\]\n)version = .*', lambda it: it[1] + source, manifest)
    if count == 0:
        sys.exit(f"the manifest of {crate.name} does not name loom")
    return manifest


def unpack(crate, checker, scratch, purpose):
    folder = scratch / purpose / checker / crate.name
    shutil.rmtree(folder, ignore_errors=True)
    left_out = shutil.ignore_patterns("Cargo.lock", "benches", "rust-toolchain*")
    shutil.copytree(published_source(crate, scratch), folder, ignore=left_out)
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest_for(crate, checker, manifest.read_text()))
    return folder


def build(crate, folder, options):
    """Returns each test's name, with the program that has it."""
    profile = [] if options.debug else ["--release"]
    output = cargo(folder, "test", "--no-run", "--message-format=json-render-diagnostics", *profile,
                   *crate.cargo_arguments.split(), target=options.scratch / "target")
    tests = {}
    for message in map(json.loads, output.splitlines()):
        if message.get("executable") and message["profile"]["test"]:
            program = message["executable"]
            listed = lambda *more: subprocess.check_output(
                [program, "--list", "--format=terse", crate.test_filter, *more], text=True).splitlines()
            ignored = listed("--ignored")
            for name in (line.removesuffix(": test") for line in listed() if line not in ignored):
                tests[f"{message['target']['name']}/{name}"] = [program, "--exact", name, "--show-output"]
    if not tests:
        sys.exit(f"{crate.name} has no loom test")
    return tests


@dataclass
class Run:
    # "passed", "failed" or "timed out".
    outcome: str
    seconds: float
    output: str


def run(command, folder, environment, time_limit):
    def cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = cpu_seconds()
    try:
        done = subprocess.run(command, cwd=folder, env=environment, timeout=time_limit,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except subprocess.TimeoutExpired:
        return Run("timed out", cpu_seconds() - start, "")
    outcome = "passed" if done.returncode == 0 else "failed"
    return Run(outcome, cpu_seconds() - start, done.stdout[-20_000:].decode(errors="replace"))


def print_table(headings, rows):
    print("\n| " + " | ".join(headings) + " |\n|---|" + "--:|" * (len(headings) - 1))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |")


def compare_tests(crates, options):
    rows, faults, totals = [], [], {STOCK: 0.0, OURS: 0.0}
    for crate in crates:
        folders = {it: unpack(crate, it, options.scratch, "tests") for it in (STOCK, OURS)}
        tests = {it: build(crate, folder, options) for it, folder in folders.items()}
        passes, seconds, ratios = {STOCK: 0, OURS: 0}, {STOCK: 0.0, OURS: 0.0}, []
        for name in tests[STOCK]:
            runs = {it: run(tests[it][name], folders[it], crate.environment(name), options.time_limit) for it in tests}
            print(f"{crate.name} {name}: " + ", ".join(
                f"{it} {done.outcome} in {done.seconds:.3f} s" for it, done in runs.items()), flush=True)
            for checker, done in runs.items():
                passes[checker] += done.outcome == "passed"
                # A test that loom does not finish would only flatter us.
                seconds[checker] += done.seconds if runs[STOCK].outcome == "passed" else 0
            if name in crate.faults:
                if not any(words in runs[OURS].output for words in crate.faults[name]):
                    faults.append(f"{crate.name} {name} no longer shows its known fault")
            elif runs[STOCK].outcome == "passed" and runs[OURS].outcome != "passed":
                print(runs[OURS].output)
                faults.append(f"{crate.name} {name} passes under loom, and {runs[OURS].outcome} under ours")
            if runs[STOCK].outcome == "passed" and max(it.seconds for it in runs.values()) > MEASURABLE:
                ratios.append(runs[OURS].seconds / runs[STOCK].seconds)
        totals = {it: totals[it] + seconds[it] for it in totals}
        rows.append([f"{crate.name} {crate.version}", crate.preemptions or "none", len(tests[STOCK]),
                     passes[STOCK], passes[OURS], f"{seconds[STOCK]:.2f}", f"{seconds[OURS]:.2f}",
                     f"{max(ratios):.2f}" if ratios else ""])
    print_table(["Crate", "Preemption bound", "Tests", "Pass: loom", "Pass: ours", "CPU s: loom", "CPU s: ours",
                 "Worst ratio"], rows)
    print(f"\nIn all, ours takes {totals[OURS] / totals[STOCK]:.3f} of loom's CPU time.")
    return faults


# An ordering, with its path if it has one.
ORDERING = re.compile(r"(?:\b\w+::)*\b(Acquire|Release|AcqRel|SeqCst)\b")
# The lines in which such a word is not a value.
NOT_A_VALUE = re.compile(r"^\s*(//|(pub(\(\w+\))? )?use )|=>|\bconst \w+:")
# Relaxed is allowed wherever an ordering is, except in a fence, which is then left out.
SWITCH = """
extern crate std as weakening_std;
pub(crate) fn weakened(number: &str, order: core::sync::atomic::Ordering) -> core::sync::atomic::Ordering {
    static CHOSEN: weakening_std::sync::OnceLock<weakening_std::string::String> = weakening_std::sync::OnceLock::new();
    let chosen = CHOSEN.get_or_init(|| weakening_std::env::var("WEAKENED_ORDERING").unwrap_or_default());
    if chosen == number { core::sync::atomic::Ordering::Relaxed } else { order }
}
pub(crate) fn weakened_fence(order: core::sync::atomic::Ordering) {
    if order != core::sync::atomic::Ordering::Relaxed { ::loom::sync::atomic::fence(order) }
}
"""


def make_orderings_switchable(folder):
    """Rewrites the source so that a variable makes any one ordering `Relaxed`. Returns their places.

    This uses nothing of latchwork-loom's own audit, so both checkers get the very same programs.
    """
    places = []
    for file in sorted((folder / "src").rglob("*.rs")):
        lines = file.read_text().split("\n")
        for index, line in enumerate(lines):
            code, slashes, comment = line.partition("//")

            def switch(found):
                places.append(f"{file.relative_to(folder)}:{index + 1}:{found.start() + 1} {found[1]}")
                return f'crate::weakened("{len(places) - 1}", {found[0]})'

            if ORDERING.search(code) and not NOT_A_VALUE.search(code) and "compiler_fence" not in code:
                code = re.sub(r"(?:\b\w+::)*\bfence\(", "crate::weakened_fence(", ORDERING.sub(switch, code))
                lines[index] = code + slashes + comment
        file.write_text("\n".join(lines))
    with open(folder / "src/lib.rs", "a") as root:
        root.write(SWITCH)
    return places


def weakenings_caught(crate, checker, options):
    """Returns whether the tests catch each weakening, by its place."""
    folder = unpack(crate, checker, options.scratch, "weakenings")
    places = make_orderings_switchable(folder)
    # A test that shows a fault fails here with any weakening, or none.
    tests = [test for name, test in build(crate, folder, options).items()
             if name not in crate.faults and not name.endswith(crate.timed_tests)]
    controls = [(run(test, folder, crate.environment(), options.time_limit), test) for test in tests]
    quickest_first = [test for done, test in sorted(controls, key=lambda it: it[0].seconds) if done.outcome == "passed"]
    caught = {}
    for number, place in enumerate(places):
        environment = crate.environment() | {"WEAKENED_ORDERING": str(number)}
        # Each search is deterministic, so a failure that does not come twice is not the weakening's doing.
        caught[place] = any(all(run(test, folder, environment, options.time_limit).outcome == "failed" for _ in range(2))
                            for test in quickest_first)
        print(f"{crate.name} {place}: {checker} {'catches' if caught[place] else 'misses'} it", flush=True)
    return caught


def compare_weakenings(crates, options):
    rows, faults = [], []
    for crate in crates:
        stock, ours = (weakenings_caught(crate, it, options) for it in (STOCK, OURS))
        only_stock = [place for place in stock if stock[place] and not ours[place]]
        only_ours = [place for place in ours if ours[place] and not stock[place]]
        faults += [f"only loom catches the weakening of {crate.name} {place}" for place in only_stock]
        rows.append([f"{crate.name} {crate.version}", len(stock), sum(stock.values()), sum(ours.values()),
                     len(only_stock), len(only_ours)])
    print_table(["Crate", "Orderings", "Loom catches", "Ours catches", "Only loom", "Only ours"], rows)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("comparison", choices=["tests", "weakenings"])
    parser.add_argument("crates", nargs="*", help=f"some of: {', '.join(it.name for it in CRATES)}")
    parser.add_argument("--scratch", type=lambda it: Path(it).resolve(), default=HERE.parent / "target/loom-crates")
    parser.add_argument("--time-limit", type=float, default=300, metavar="SECONDS", help="for each test")
    parser.add_argument("--debug", action="store_true", help="build without optimising, which is quicker")
    options = parser.parse_args()
    known = {it.name: it for it in CRATES}
    names = options.crates or (known if options.comparison == "tests" else WEAKENED_BY_DEFAULT)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no crate is named {unknown[0]!r}")
    compare = compare_tests if options.comparison == "tests" else compare_weakenings
    faults = compare([known[name] for name in names], options)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
